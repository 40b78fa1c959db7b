// The CUDA driver of the GPU back end.
#pragma once

#include "primitiv/devices/gpu/driver.h"

namespace primitiv::devices::cuda {

std::unique_ptr<gpu::Driver> make_driver(gpu::Hardware hardware);

}  // namespace primitiv::devices::cuda
