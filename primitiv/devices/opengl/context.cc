// Opens an EGL context without a window, and runs commands on the context's thread.
#include "primitiv/devices/opengl/context.h"

#include <algorithm>
#include <cstdlib>

#include "primitiv/base/require.h"
#include "primitiv/devices/gpu/thread_end.h"

namespace primitiv::devices::opengl {
namespace {

// Once `exit` has come this far the driver may be gone, and commands are dropped.
std::atomic<bool> exiting{false};

bool lists(const char *extensions, std::string_view name) {
  return extensions != nullptr && std::string_view(extensions).find(name) != std::string_view::npos;
}

// GPUs come first. Displays are never terminated, since the application may use the same ones.
std::vector<EGLDisplay> list_displays(std::uint32_t turn) {
  if (!lists(egl().QueryString(EGL_NO_DISPLAY, EGL_EXTENSIONS), "EGL_EXT_platform_device")) {
    return {egl().GetDisplay(EGL_DEFAULT_DISPLAY)};
  }
  const auto query = reinterpret_cast<PFNEGLQUERYDEVICESEXTPROC>(egl().GetProcAddress("eglQueryDevicesEXT"));
  const auto text = reinterpret_cast<PFNEGLQUERYDEVICESTRINGEXTPROC>(egl().GetProcAddress("eglQueryDeviceStringEXT"));
  const auto open = reinterpret_cast<PFNEGLGETPLATFORMDISPLAYEXTPROC>(egl().GetProcAddress("eglGetPlatformDisplayEXT"));
  EGLint count = 0;
  query(0, nullptr, &count);
  std::vector<EGLDeviceEXT> devices(count);
  if (count > 0) query(count, devices.data(), &count);
  const auto software = std::stable_partition(devices.begin(), devices.end(), [&](EGLDeviceEXT x) {
    return !lists(text(x, EGL_EXTENSIONS), "EGL_MESA_device_software");
  });
  if (const auto gpus = software - devices.begin())
    std::rotate(devices.begin(), devices.begin() + turn % gpus, software);
  std::vector<EGLDisplay> displays(devices.size());
  std::ranges::transform(devices, displays.begin(),
                         [&](EGLDeviceEXT x) { return open(EGL_PLATFORM_DEVICE_EXT, x, nullptr); });
  return displays;
}

std::string error_name(GLenum code) { return code == GL_OUT_OF_MEMORY ? "out of memory" : fmt::format("{:#x}", code); }

}  // namespace

Context::Context(const std::vector<Version> &versions, std::uint32_t turn) {
  std::exception_ptr failure;
  await(post([&] {
    try {
      for (EGLDisplay display : list_displays(turn)) {
        if (std::ranges::any_of(versions, [&](Version version) { return open(display, version); })) return;
      }
      std::string wanted;
      for (const Version &x : versions) {
        wanted += fmt::format("{}OpenGL {}{}.{}", wanted.empty() ? "" : " or ", x.es ? "ES " : "", x.major, x.minor);
      }
      PRIMITIV_FAIL("OpenGL: no EGL device offers {}; install the GPU's driver, or Mesa (Debian: libgl1-mesa-dri)",
                    wanted);
    } catch (...) {
      failure = std::current_exception();
    }
  }));
  if (failure) std::rethrow_exception(failure);
  // A driver such as llvmpipe compiles within the command that first runs a shader, so an idle submitter is enough.
  gpu::finish_at_thread_end(lifetime_, [](void *) {});
  // Registered after the driver's own handlers, so it runs before them.
  [[maybe_unused]] static const int registered = std::atexit([] {
    exiting = true;
    gpu::Submitter::await_everyone();
  });
}

bool Context::open(EGLDisplay display, Version version) {
  const EGLint api = version.es ? EGL_OPENGL_ES3_BIT : EGL_OPENGL_BIT;
  const EGLint wanted[] = {EGL_RENDERABLE_TYPE, api, EGL_SURFACE_TYPE, 0, EGL_NONE};
  // After a reset, such a context fails every call. Another may carry on with buffers that were never written.
  const EGLint attributes[] = {EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY,
                               EGL_LOSE_CONTEXT_ON_RESET,
                               EGL_CONTEXT_MAJOR_VERSION,
                               version.major,
                               EGL_CONTEXT_MINOR_VERSION,
                               version.minor,
                               EGL_NONE};
  EGLConfig config = nullptr;
  EGLint configs = 0;
  if (!egl().Initialize(display, nullptr, nullptr) || !egl().BindAPI(version.es ? EGL_OPENGL_ES_API : EGL_OPENGL_API) ||
      !egl().ChooseConfig(display, wanted, &config, 1, &configs) || configs == 0) {
    return false;
  }
  gl = load_gl(version.minor > 0);
  context_ = egl().CreateContext(display, config, EGL_NO_CONTEXT, attributes);
  if (context_ == EGL_NO_CONTEXT) context_ = egl().CreateContext(display, config, EGL_NO_CONTEXT, attributes + 2);
  if (context_ == EGL_NO_CONTEXT) return false;
  if (!egl().MakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, context_)) {
    egl().DestroyContext(display, context_);
    return false;
  }
  display_ = display;
  es = version.es;
  renderer = reinterpret_cast<const char *>(gl.GetString(GL_RENDERER));
  for (GLuint i = 0; i < integer(GL_NUM_EXTENSIONS); ++i) {
    extensions.emplace(reinterpret_cast<const char *>(gl.GetStringi(GL_EXTENSIONS, i)));
  }
  return true;
}

Context::~Context() {
  await(post([this] {
    gl.Finish();
    egl().MakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    egl().DestroyContext(display_, context_);
    egl().ReleaseThread();
  }));
}

std::uint64_t Context::post(std::function<void()> command) {
  const std::lock_guard lock(posting_);
  return exiting ? 0 : thread_.post(std::move(command));
}

void Context::call(const char *action, const std::function<void()> &command) {
  PRIMITIV_REQUIRE(!exiting, "OpenGL: {} is impossible once the program has begun to exit", action);
  std::exception_ptr thrown;
  await(post([&] {
    try {
      if (failure_ == GL_NO_ERROR) failure_ = gl.GetError();
      PRIMITIV_REQUIRE(failure_ == GL_NO_ERROR, "OpenGL: queued work failed on {}: {}", renderer, error_name(failure_));
      command();
      const GLenum error = gl.GetError();
      PRIMITIV_REQUIRE(error == GL_NO_ERROR, "OpenGL: {} failed on {}: {}", action, renderer, error_name(error));
    } catch (...) {
      thrown = std::current_exception();
    }
  }));
  if (thrown) std::rethrow_exception(thrown);
}

std::int64_t Context::integer(GLenum name) const {
  GLint64 value = 0;
  gl.GetInteger64v(name, &value);
  return value;
}

GLuint Context::link(const std::vector<std::pair<GLenum, std::string>> &shaders) const {
  const GLuint program = gl.CreateProgram();
  std::string log;
  const auto read_log = [&](auto get, GLuint object) {
    char text[4096] = "";
    get(object, sizeof text, nullptr, text);
    log += text;
  };
  for (const auto &[type, source] : shaders) {
    const GLuint shader = gl.CreateShader(type);
    const char *text = source.c_str();
    gl.ShaderSource(shader, 1, &text, nullptr);
    gl.CompileShader(shader);
    read_log(gl.GetShaderInfoLog, shader);
    gl.AttachShader(program, shader);
    gl.DeleteShader(shader);
  }
  gl.LinkProgram(program);
  GLint linked = GL_FALSE;
  gl.GetProgramiv(program, GL_LINK_STATUS, &linked);
  if (linked != GL_FALSE) return program;
  read_log(gl.GetProgramInfoLog, program);
  gl.DeleteProgram(program);
  PRIMITIV_FAIL("OpenGL: a shader does not build on {}:\n{}\n{}", renderer, log, shaders.back().second);
}

}  // namespace primitiv::devices::opengl
