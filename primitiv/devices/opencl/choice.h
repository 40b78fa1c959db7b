// Finds the OpenCL device that a spec names.
#pragma once

#include <memory>
#include <string_view>

#include "primitiv/core/device.h"

namespace primitiv::devices::opencl {

struct Hardware;

/// `opencl` and `clblast` name the best GPU, or else a CPU driver; `opencl:P:D` names a platform and a device by id.
/// Both throw with the cause if there is none. Successive turns go round the devices of the best one's sort.
Hardware find_hardware(std::string_view spec, std::uint32_t turn = 0);
std::unique_ptr<Device> open(std::string_view spec, std::uint32_t turn = 0);

/// Null if there is no usable GPU.
std::unique_ptr<Device> open_best_gpu(std::uint32_t turn = 0);

/// Tests may lower the limits in `hardware`.
std::unique_ptr<Device> open(Hardware hardware, bool use_clblast = false);

}  // namespace primitiv::devices::opencl
