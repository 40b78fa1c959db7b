// How much a template may build. Together with the interpreter's budget, this bounds its time and memory.
#pragma once

#include "primitiv/base/require.h"
#include "primitiv/text/common/value.h"

namespace primitiv::text::jinja {

/// A conversation of a million tokens has 4 MiB.
inline constexpr std::size_t MAX_STRING_SIZE = std::size_t{32} << 20;
inline constexpr std::size_t MAX_WEIGHT = MAX_STRING_SIZE / BYTES_PER_WEIGHT;

/// Whatever can make a result much larger than its operands calls one of these first, or while the result grows.
inline void require_size(std::size_t bytes) {
  PRIMITIV_REQUIRE(bytes <= MAX_STRING_SIZE, "a value grows past {} MiB", MAX_STRING_SIZE >> 20);
}
inline void require_weight(std::size_t weight) { require_size(std::min(weight, MAX_WEIGHT + 1) * BYTES_PER_WEIGHT); }

}  // namespace primitiv::text::jinja
