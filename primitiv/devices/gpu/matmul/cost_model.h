// Estimates how long a product takes under a setting, so that one can be chosen without running any.
#pragma once

#include "primitiv/devices/gpu/matmul/setting.h"

namespace primitiv::devices::gpu {

/// What a step's epilogue adds to its product, in cycles.
double epilogue_cycles(const Hardware &hardware, const plan::ProductStep &step, const Setting &setting);

/// The settings that these tiles allow, the likely fastest first. If a loop could run as the product's prologue, the
/// settings that take none pay for its launch.
std::vector<Setting> rank_settings(const Hardware &hardware, const plan::ProductStep &step, std::span<const Tile> tiles,
                                   bool has_prologue = false);

}  // namespace primitiv::devices::gpu
