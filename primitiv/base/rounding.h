// Integer division and rounding, both upward.
#pragma once

#include <concepts>
#include <type_traits>

namespace primitiv {

template <std::unsigned_integral A, std::unsigned_integral B>
constexpr std::common_type_t<A, B> divide_up(A number, B divisor) {
  return number / divisor + (number % divisor != 0 ? 1U : 0U);
}

template <std::unsigned_integral A, std::unsigned_integral B>
constexpr std::common_type_t<A, B> round_up(A number, B unit) {
  return divide_up(number, unit) * unit;
}

}  // namespace primitiv
