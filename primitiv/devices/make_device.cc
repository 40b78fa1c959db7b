// Turns a device spec into a device.
#include "primitiv/devices/make_device.h"

#include <cstdlib>

#include "primitiv/base/require.h"
#include "primitiv/config.h"
#include "primitiv/devices/eigen/device.h"
#include "primitiv/devices/gpu_choice.h"
#include "primitiv/devices/naive/device.h"
#ifdef PRIMITIV_USE_OPENGL
#include "primitiv/devices/opengl/device.h"
#endif

namespace primitiv {
namespace {

std::unique_ptr<Device> open(const std::string &spec, std::uint32_t local_rank, const char *source) {
  if (spec == "auto") {
    if (const auto gpu = devices::find_best_gpu(local_rank)) return devices::open(*gpu);
    return std::make_unique<devices::Eigen>();
  }
  if (spec == "naive") return std::make_unique<devices::Naive>();
  if (spec == "eigen") return std::make_unique<devices::Eigen>();
  if (devices::names_gpu_driver(spec))
    return devices::open(devices::find_hardware(spec, local_rank), spec == "clblast");
  if (spec == "opengl" || spec == "opengl:es" || spec == "opengl:minimal") {
#ifdef PRIMITIV_USE_OPENGL
    using Api = devices::OpenGL::Api;
    return std::make_unique<devices::OpenGL>(spec == "opengl"      ? Api::ANY
                                             : spec == "opengl:es" ? Api::ES
                                                                   : Api::MINIMAL_ES,
                                             local_rank);
#else
    PRIMITIV_FAIL(
        "make_device: '{}' needs OpenGL; install libegl-dev and libgles-dev, and build with PRIMITIV_USE_OPENGL=ON",
        spec);
#endif
  }
  PRIMITIV_FAIL(
      "make_device: {} must be auto, naive, eigen, opencl, opencl:P:D, clblast, cuda, cuda:N, opengl, opengl:es or "
      "opengl:minimal, got '{}'",
      source, spec);
}

}  // namespace

std::unique_ptr<Device> make_device(const std::string &spec, std::uint32_t local_rank) {
  const char *chosen = std::getenv("PRIMITIV_DEVICE");
  if (spec == "auto" && chosen != nullptr && *chosen != '\0') return open(chosen, local_rank, "PRIMITIV_DEVICE");
  return open(spec, local_rank, "the device");
}

}  // namespace primitiv
