// The schedules' formulas.
#include "primitiv/train/schedules.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "primitiv/base/require.h"

namespace primitiv::optimizers {

Schedule warmup_schedule(std::uint32_t updates, Schedule then) {
  return [updates, then = std::move(then)](std::uint32_t made) {
    if (made < updates) return static_cast<float>((made + 1.0) / updates);
    return then ? then(made - updates) : 1.0f;
  };
}

Schedule step_schedule(std::uint32_t period, float factor) {
  PRIMITIV_REQUIRE(period > 0 && factor >= 0 && std::isfinite(factor),
                   "step_schedule: the period must be positive and the factor finite and not negative, got {} and {}",
                   period, factor);
  return [=](std::uint32_t made) {
    const std::uint32_t periods = made / period;
    return static_cast<float>(std::pow(double{factor}, periods));
  };
}

Schedule cosine_schedule(std::uint32_t updates, float last) {
  PRIMITIV_REQUIRE(last >= 0 && std::isfinite(last),
                   "cosine_schedule: the last factor must be finite and not negative, got {}", last);
  return [=](std::uint32_t made) {
    if (made >= updates) return last;
    return static_cast<float>(last + (1.0 - last) * (1 + std::cos(std::numbers::pi * made / updates)) / 2);
  };
}

}  // namespace primitiv::optimizers
