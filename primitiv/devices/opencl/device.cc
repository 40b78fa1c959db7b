// The public OpenCL device: the GPU back end on the OpenCL driver.
#include "primitiv/devices/opencl/device.h"

#include "primitiv/base/error.h"
#include "primitiv/devices/gpu/backend.h"
#include "primitiv/devices/opencl/driver.h"
#include "primitiv/devices/opencl/hardware.h"
#include "primitiv/runtime/runtime.h"

namespace primitiv::devices {

std::uint32_t OpenCL::num_platforms() { return static_cast<std::uint32_t>(opencl::list_platforms().size()); }

std::uint32_t OpenCL::num_devices(std::uint32_t platform_id) {
  return static_cast<std::uint32_t>(opencl::list_devices(platform_id).size());
}

void OpenCL::assert_support(std::uint32_t platform_id, std::uint32_t device_id) {
  opencl::find_hardware(platform_id, device_id);
}

bool OpenCL::check_support(std::uint32_t platform_id, std::uint32_t device_id) {
  try {
    assert_support(platform_id, device_id);
    return true;
  } catch (const Error &) {
    return false;
  }
}

OpenCL::OpenCL(std::uint32_t platform_id, std::uint32_t device_id)
    : Device(
          plan::make_runtime(gpu::make_backend(opencl::make_driver(opencl::find_hardware(platform_id, device_id))))) {}

OpenCL::OpenCL(std::uint32_t platform_id, std::uint32_t device_id, std::uint32_t rng_seed)
    : OpenCL(platform_id, device_id) {
  set_seed(rng_seed);
}

}  // namespace primitiv::devices
