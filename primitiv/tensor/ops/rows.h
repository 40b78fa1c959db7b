// How the axes of a shape become the rows of a reduction or a scatter.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// The rows run along the axes from `first` to `last`.
inline plan::Rows rows_along(const Shape &shape, u32 first, u32 last) {
  plan::Rows rows{1, 1, 1, 1};
  for (u32 axis = 0; axis <= BATCH; ++axis) {
    (axis < first ? rows.inner : axis <= last ? rows.length : rows.outer) *= extent(shape, axis);
  }
  return rows;
}

}  // namespace primitiv::ops
