// Strided views, through which instructions and steps address flat arrays.
#pragma once

#include <algorithm>
#include <cstdint>

#include "primitiv/plan/scalar_ops.h"

namespace primitiv::plan {

/// Maps the positions 0, 1, 2, ... of a loop to addresses in a flat array. Slices, broadcasts, transposes, flips and
/// windows are all views. A position is split into coordinates over `axes`, the first varying fastest. Axes of size 1
/// are dropped and neighbours that continue each other are joined, so equal mappings compare equal. Addresses are
/// computed modulo 2^32, which is how a stride is negative.
struct View {
  static constexpr u32 MAX_RANK = 10;
  struct Axis {
    u32 size, stride;
    bool operator==(const Axis &) const = default;
  };

  u32 offset = 0;
  u32 rank = 0;
  Axis axes[MAX_RANK];

  static View dense(u32 size, u32 offset = 0) {
    View view;
    view.offset = offset;
    view.append(size, 1);
    return view;
  }

  /// Adds a slower axis.
  View &append(u32 size, u32 stride) {
    if (size == 1) return *this;
    if (rank > 0 && axes[rank - 1].size * axes[rank - 1].stride == stride) {
      axes[rank - 1].size *= size;
    } else {
      axes[rank++] = {size, stride};
    }
    return *this;
  }

  u32 size() const {
    u32 count = 1;
    for (u32 i = 0; i < rank; ++i) count *= axes[i].size;
    return count;
  }

  u32 address(u32 position) const {
    u32 result = offset;
    for (u32 i = 0; i < rank; position /= axes[i++].size) result += position % axes[i].size * axes[i].stride;
    return result;
  }

  bool is_contiguous() const { return rank == 0 || (rank == 1 && axes[0].stride == 1); }
  /// Whether this reads an array of `count` elements whole and in order.
  bool is_identity(u32 count) const { return offset == 0 && is_contiguous() && size() == count; }

  bool operator==(const View &other) const {
    return offset == other.offset && std::equal(axes, axes + rank, other.axes, other.axes + other.rank);
  }
};

}  // namespace primitiv::plan
