// Loads libEGL, and looks up the functions of EGL and OpenGL.
#include "primitiv/devices/opengl/functions.h"

#include <dlfcn.h>

#include "primitiv/base/require.h"

namespace primitiv::devices::opengl {
namespace {

template <typename Function, typename Address>
void assign(Function &function, Address address, const char *name) {
  PRIMITIV_REQUIRE(address != nullptr, "OpenGL: the driver has no {}; install one with EGL 1.5", name);
  function = reinterpret_cast<Function>(address);
}

}  // namespace

const Egl &egl() {
  static const Egl loaded = [] {
    void *library = dlopen("libEGL.so.1", RTLD_NOW);
    PRIMITIV_REQUIRE(library != nullptr, "OpenGL: {}; install EGL and a driver (Debian: libegl1 libgl1-mesa-dri)",
                     dlerror());
    Egl functions;
#define PRIMITIV_LOAD(name) assign(functions.name, dlsym(library, "egl" #name), "egl" #name);
    PRIMITIV_EGL_FUNCTIONS(PRIMITIV_LOAD)
#undef PRIMITIV_LOAD
    return functions;
  }();
  return loaded;
}

Gl load_gl(bool with_compute) {
  Gl functions;
#define PRIMITIV_LOAD(name) assign(functions.name, egl().GetProcAddress("gl" #name), "gl" #name);
  PRIMITIV_GL_FUNCTIONS(PRIMITIV_LOAD)
  if (with_compute) {
    PRIMITIV_GL_COMPUTE_FUNCTIONS(PRIMITIV_LOAD)
  }
#undef PRIMITIV_LOAD
  return functions;
}

}  // namespace primitiv::devices::opengl
