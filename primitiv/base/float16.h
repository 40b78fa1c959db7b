// The two 16-bit floats. Rounding is to nearest even, overflow gives infinity, and NaN stays NaN.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace primitiv::detail {

constexpr float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

constexpr std::uint16_t to_bf16(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

constexpr float from_f16(std::uint16_t bits) {
  const std::uint32_t exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
  const float magnitude = exponent == 0
                              ? static_cast<float>(fraction) * 0x1p-24f
                              : std::bit_cast<float>((exponent == 0x1f ? 0xff : exponent + 112) << 23 | fraction << 13);
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

constexpr std::uint16_t to_f16(float x) {
  constexpr std::uint32_t INFINITE = 0x7c00;
  const auto bits = std::bit_cast<std::uint32_t>(x);
  const std::uint32_t sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;
  if (x != x) return 0x7e00;
  // The last place of 0.5 is 2^-24, so the sum's low bits count subnormal steps.
  if (size < 0x38800000) return sign | (std::bit_cast<std::uint32_t>(std::bit_cast<float>(size) + 0.5f) & 0x7ff);
  return sign | std::min((size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13, INFINITE);
}

}  // namespace primitiv::detail
