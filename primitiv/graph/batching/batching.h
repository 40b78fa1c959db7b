// What an operation tells its graph, so that alike ones on single samples can run as one. agenda.h decides which do.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

namespace primitiv::detail {

struct Batching {
  enum class Kind : std::uint8_t {
    ALONE,      ///< It may run whenever its arguments are there.
    IN_ORDER,   ///< It draws random numbers or has other effects, so all that comes before it runs first.
    BY_SAMPLE,  ///< Its functions take arguments of any batch, and keep the samples apart.
    ADDITION,   ///< Likewise, and it is the sum of its two arguments.
  };

  Kind kind = Kind::ALONE;
  std::uint8_t shared = 0;  ///< A bit for each argument that must have no batch.
  bool draws = false;       ///< Whether it makes one draw, which can be named before it runs.
  /// All that its functions depend on, apart from its name, shapes, types and id.
  std::array<std::uint32_t, 6> settings = {};
  /// What it looks up. Its forward function must take it from `Forward::ids`, which in a batch has one for each member.
  std::optional<std::uint32_t> id = {};

  bool is_by_sample() const { return kind >= Kind::BY_SAMPLE; }

  Batching sharing(int argument) const {
    Batching changed = *this;
    changed.shared |= 1U << argument;
    return changed;
  }
};

/// Each setting has 32 bits.
template <typename... Settings>
Batching by_sample(Settings... settings) {
  return {.kind = Batching::Kind::BY_SAMPLE, .settings = {std::bit_cast<std::uint32_t>(settings)...}};
}

inline constexpr Batching IN_ORDER{Batching::Kind::IN_ORDER};

}  // namespace primitiv::detail
