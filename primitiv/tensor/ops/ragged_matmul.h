// Matrix products over groups of consecutive columns whose sizes are data on the device (grouped GEMMs).
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// The sizes are added up in float32, which is exact up to here.
inline constexpr u32 MOST_RAGGED_COLUMNS = 1 << 24;
/// Adding them up takes work in proportion to the square of their count.
inline constexpr u32 MOST_RAGGED_GROUPS = 4096;

/// The index code of the end of each group, given the groups' `sizes`. The check for `operation` fails unless those are
/// whole numbers that add up to `columns`. Even then the ends never fall, and the last one is `columns`.
Tensor checked_group_ends(const char *operation, const Tensor &sizes, u32 columns);

/// [m, k, groups] times [k, n] gives [m, n]. Each column is multiplied by the matrix of its group.
Tensor ragged_matmul(const Tensor &matrices, const Tensor &x, const Tensor &ends);
/// [m, n] and [k, n] give [m, k, groups]: for each group, its columns of `a` times those of `b` transposed.
Tensor ragged_outer(const Tensor &a, const Tensor &b, const Tensor &ends);

}  // namespace primitiv::ops
