// The CUDA devices of this machine, and what each can do.
#pragma once

#include "primitiv/devices/cuda/nvrtc.h"
#include "primitiv/devices/gpu/hardware.h"

namespace primitiv::devices::cuda {

/// All of these throw, and say what to install, if the driver is missing.
std::uint32_t count_devices();
/// These also throw if there is no such device, or no compiler for it.
Nvrtc compiler_for(std::uint32_t ordinal);
gpu::Hardware find_hardware(std::uint32_t ordinal);

/// Sets the language of a device's kernels, and the instructions that they may use with this compiler.
void set_instructions(gpu::Hardware &hardware, const Nvrtc &compiler);

/// `cuda:N` names a device by id. With `cuda`, successive turns go round them, from the fastest.
gpu::Hardware find_hardware(std::string_view spec, std::uint32_t turn = 0);

}  // namespace primitiv::devices::cuda
