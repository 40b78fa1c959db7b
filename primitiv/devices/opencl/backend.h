// The OpenCL backend: turns the steps of a plan into launches.
#pragma once

#include "primitiv/devices/opencl/product_choice.h"

namespace primitiv::devices::opencl {

/// Tests may lower the limits in `hardware`.
std::unique_ptr<plan::Backend> make_backend(Hardware hardware, ProductChooser::Policy policy);

}  // namespace primitiv::devices::opencl
