// Chooses between the drivers of the GPU back end.
#pragma once

#include <optional>

#include "primitiv/devices/gpu/driver.h"
#include "primitiv/tensor/device.h"

namespace primitiv::devices {

/// Whether a spec is for one of them.
bool names_gpu_driver(std::string_view spec);
/// The device that such a spec names, as `make_device` describes. Throws with the cause if there is none.
gpu::Hardware find_hardware(std::string_view spec, std::uint32_t turn = 0);
/// What "auto" takes; empty if there is no usable GPU. Warns of a GPU that lacks something, and says what to install.
std::optional<gpu::Hardware> find_best_gpu(std::uint32_t turn = 0);

/// Tests may lower the limits in `hardware`.
std::unique_ptr<gpu::Driver> make_driver(const gpu::Hardware &hardware);
std::unique_ptr<Device> open(const gpu::Hardware &hardware, bool use_clblast = false);

}  // namespace primitiv::devices
