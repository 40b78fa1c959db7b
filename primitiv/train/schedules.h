// Learning rates that change as training goes. Give one to `Optimizer::set_schedule`.
#pragma once

#include <cstdint>
#include <functional>

#include "primitiv/base/api.h"

namespace primitiv::optimizers {

/// The factor on the learning rate, given the number of updates made so far. It has no state of its own, so a loaded
/// optimizer continues where the saved one stood.
using Schedule = std::function<float(std::uint32_t updates)>;

/// A linear warm-up: the factor rises as 1/updates, 2/updates, ... to 1. After that it runs `then` from its start, or
/// stays at 1 without one.
PRIMITIV_API Schedule warmup_schedule(std::uint32_t updates, Schedule then = {});
/// Starts at 1 and is multiplied by `factor` after every `period` updates. Throws if period = 0 or the factor is
/// negative or not finite.
PRIMITIV_API Schedule step_schedule(std::uint32_t period, float factor);
/// Falls along half a cosine from 1 to `last` over `updates`, and stays there. Throws if `last` is negative or not
/// finite.
PRIMITIV_API Schedule cosine_schedule(std::uint32_t updates, float last = 0);

}  // namespace primitiv::optimizers
