// The public CUDA device: the GPU back end on the CUDA driver.
#include "primitiv/devices/cuda/device.h"

#include "primitiv/base/error.h"
#include "primitiv/devices/cuda/driver.h"
#include "primitiv/devices/cuda/hardware.h"
#include "primitiv/devices/gpu/backend.h"
#include "primitiv/runtime/runtime.h"

namespace primitiv::devices {

std::uint32_t CUDA::num_devices() try { return cuda::count_devices(); } catch (const Error &) {
  return 0;
}

void CUDA::assert_support(std::uint32_t device_id) { cuda::find_hardware(device_id); }

bool CUDA::check_support(std::uint32_t device_id) try {
  assert_support(device_id);
  return true;
} catch (const Error &) {
  return false;
}

CUDA::CUDA(std::uint32_t device_id)
    : Device(plan::make_runtime(gpu::make_backend(cuda::make_driver(cuda::find_hardware(device_id))))) {}

CUDA::CUDA(std::uint32_t device_id, std::uint32_t rng_seed) : CUDA(device_id) { set_seed(rng_seed); }

}  // namespace primitiv::devices
