// The back end of OpenCL and CUDA: turns the steps of a plan into launches.
#pragma once

#include "primitiv/devices/gpu/matmul/choice.h"

namespace primitiv::devices::gpu {

std::unique_ptr<plan::Backend> make_backend(std::unique_ptr<Driver> driver,
                                            ProductChooser::Policy policy = ProductChooser::policy_of_environment());

}  // namespace primitiv::devices::gpu
