// The random stream of every device: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
#pragma once

#include <array>
#include <cstdint>

namespace primitiv::plan {

inline constexpr std::uint32_t PHILOX_MULTIPLIERS[2] = {0xD2511F53, 0xCD9E8D57};
inline constexpr std::uint32_t PHILOX_KEY_STEPS[2] = {0x9E3779B9, 0xBB67AE85};
inline constexpr int PHILOX_ROUNDS = 10;

constexpr std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::array<std::uint32_t, 2> key) {
  for (int round = 0; round < PHILOX_ROUNDS; ++round) {
    const std::uint64_t first = std::uint64_t{PHILOX_MULTIPLIERS[0]} * counter[0];
    const std::uint64_t second = std::uint64_t{PHILOX_MULTIPLIERS[1]} * counter[2];
    counter = {static_cast<std::uint32_t>(second >> 32) ^ counter[1] ^ key[0], static_cast<std::uint32_t>(second),
               static_cast<std::uint32_t>(first >> 32) ^ counter[3] ^ key[1], static_cast<std::uint32_t>(first)};
    key = {key[0] + PHILOX_KEY_STEPS[0], key[1] + PHILOX_KEY_STEPS[1]};
  }
  return counter;
}

/// A draw is identified by four arguments: two words of the key, and then two words of the request number.
inline constexpr std::uint32_t DRAW_ARGUMENTS = 4;

/// Element `position` of a draw, uniform on the multiples of 2^-24 in (0, 1].
constexpr float uniform_draw(const std::uint32_t *draw, std::uint32_t position) {
  const std::uint32_t bits = philox({position / 4, 0, draw[2], draw[3]}, {draw[0], draw[1]})[position % 4];
  return static_cast<float>((bits >> 8) + 1) * 0x1p-24f;
}

}  // namespace primitiv::plan
