// The argument list of a kernel launch, in a form that any driver can pass on.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "primitiv/base/rounding.h"

namespace primitiv::devices::gpu {

/// The values of a kernel's arguments, in order.
class Arguments {
 public:
  Arguments() { cells_.reserve(96); }

  /// Adds an argument of zeros, and returns them.
  std::byte *append(std::size_t size) {
    cells_.push_back(size);
    cells_.resize(cells_.size() + cells_for(size));
    return reinterpret_cast<std::byte *>(&cells_[cells_.size() - cells_for(size)]);
  }
  template <typename Value>
  void add(const Value &value) {
    std::memcpy(append(sizeof value), &value, sizeof value);  // NOLINT(bugprone-sizeof-expression): or of a pointer.
  }

  /// Calls `visit(address, size)` for each.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (std::size_t i = 0; i < cells_.size(); i += 1 + cells_for(cells_[i])) visit(&cells_[i + 1], cells_[i]);
  }
  bool operator==(const Arguments &) const = default;

 private:
  static std::size_t cells_for(std::size_t bytes) { return divide_up(bytes, sizeof(std::uint64_t)); }

  std::vector<std::uint64_t> cells_;  ///< For each argument its size in bytes, and then its value.
};

}  // namespace primitiv::devices::gpu
