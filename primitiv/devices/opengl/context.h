// A headless OpenGL context that lives on a thread of its own. So any thread may use it, and whatever context the
// application has made current stays as it is.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "primitiv/devices/gpu/submitter.h"
#include "primitiv/devices/opengl/functions.h"

namespace primitiv::devices::opengl {

struct Version {
  bool es;
  int major, minor;
};
inline constexpr Version DESKTOP_4_3{false, 4, 3}, ES_3_1{true, 3, 1}, ES_3_0{true, 3, 0};

class Context {
 public:
  /// Takes the first GPU that offers one of `versions`, else a software renderer. Throws if there is none.
  /// Successive turns go round the GPUs.
  explicit Context(const std::vector<Version> &versions, std::uint32_t turn = 0);
  Context(const Context &) = delete;
  Context &operator=(const Context &) = delete;
  ~Context();

  /// Queues a command that does not throw. An OpenGL error in it makes every later `call` throw. Returns a ticket.
  std::uint64_t post(std::function<void()> command);
  void await(std::uint64_t ticket) { thread_.await(ticket); }
  /// Runs a command after those posted. Throws what it throws, or names `action` if it leaves an OpenGL error.
  void call(const char *action, const std::function<void()> &command);

  // For use within a command.
  std::int64_t integer(GLenum name) const;
  /// Throws with the driver's log and the source.
  GLuint link(const std::vector<std::pair<GLenum, std::string>> &shaders) const;

  Gl gl;
  bool es = false;
  std::string renderer;
  std::set<std::string, std::less<>> extensions;

 private:
  bool open(EGLDisplay display, Version version);

  EGLDisplay display_ = EGL_NO_DISPLAY;
  EGLContext context_ = EGL_NO_CONTEXT;
  GLenum failure_ = GL_NO_ERROR;
  std::mutex posting_;
  std::shared_ptr<void> lifetime_ = std::make_shared<char>();  ///< Expires with the context.
  gpu::Submitter thread_{true};
};

}  // namespace primitiv::devices::opengl
