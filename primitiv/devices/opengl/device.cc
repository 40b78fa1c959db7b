// The public OpenGL device.
#include "primitiv/devices/opengl/device.h"

#include "primitiv/devices/opengl/backend.h"
#include "primitiv/runtime/runtime.h"

namespace primitiv::devices {
namespace {

std::unique_ptr<plan::Backend> open(OpenGL::Api api, std::uint32_t turn) {
  using namespace opengl;
  const auto connection = std::make_shared<Connection>(
      api == OpenGL::Api::ANY ? std::vector{DESKTOP_4_3, ES_3_1} : std::vector{ES_3_1}, turn);
  return make_backend(connection, Hardware::of(*connection, api == OpenGL::Api::MINIMAL_ES));
}

}  // namespace

OpenGL::OpenGL(Api api, std::uint32_t local_rank) : Device(plan::make_runtime(open(api, local_rank))) {}

}  // namespace primitiv::devices
