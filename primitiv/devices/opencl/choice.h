// Finds the OpenCL device that a spec names.
#pragma once

#include <string_view>

#include "primitiv/devices/gpu/hardware.h"

namespace primitiv::devices::opencl {

/// `opencl` and `clblast` name the best GPU, or else a CPU driver; `opencl:P:D` names a platform and a device by id.
/// Throws with the cause if there is none. Successive turns go round the devices of the best one's sort.
gpu::Hardware find_hardware(std::string_view spec, std::uint32_t turn = 0);

}  // namespace primitiv::devices::opencl
