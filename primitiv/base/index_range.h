// Consecutive indices for a range-based for loop. Clang 14 cannot compile libstdc++'s std::views::iota.
#pragma once

#include <cstdint>

namespace primitiv::detail {

/// The indices from `first` up to, and not including, `last`.
struct IndexRange {
  struct Iterator {
    std::uint32_t operator*() const { return index; }
    void operator++() { ++index; }
    bool operator==(const Iterator &) const = default;

    std::uint32_t index;
  };

  Iterator begin() const { return {first}; }
  Iterator end() const { return {last}; }

  std::uint32_t first, last;
};

}  // namespace primitiv::detail
