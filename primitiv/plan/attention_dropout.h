// Which attention weights dropout keeps, on every device.
//
// A Philox number for each weight would cost more than the rest of a fused attention. So one draw gives each query and
// each key an odd number of 24 bits, and a weight is kept if the product of its two numbers, modulo 2^24, is below a
// limit. That is multiplicative hashing. Multiplying by an odd number permutes the odd numbers, so the weights of any
// one query, or of any one key, are dropped independently.
#pragma once

#include <algorithm>
#include <cstdint>

#include "primitiv/base/rounding.h"

namespace primitiv::plan {

inline constexpr float DROPOUT_MODULUS = 0x1p24f;

/// The number for an element of a uniform draw.
constexpr std::uint32_t dropout_number(float uniform) {
  return (static_cast<std::uint32_t>(uniform * DROPOUT_MODULUS) - 1) | 1;
}

constexpr std::uint32_t dropout_limit(float rate) {
  return static_cast<std::uint32_t>(std::min((1 - rate) * DROPOUT_MODULUS, DROPOUT_MODULUS - 1));
}

/// What a weight that is kept is multiplied by.
constexpr float dropout_factor(float rate) { return rate < 1 ? 1 / (1 - rate) : 0; }

/// The draw has a run of numbers for each head and sample of the queries, and then one for each of the keys. This is
/// the length of a run, which takes whole outputs of Philox.
constexpr std::uint32_t dropout_run(std::uint32_t positions) { return round_up(positions, 4U); }

}  // namespace primitiv::plan
