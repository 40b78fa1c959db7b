// Sparse tensors, which are zero but for some slices along one axis, as the gradient of an embedding table is. They are
// ordinary tensors to every other primitive, and take the memory of their slices until one of those reads them.
#pragma once

#include <optional>

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// Slices of a larger tensor, and their index codes along `axis`, as `scatter_add` takes them.
struct IndexedSlices {
  Tensor values, indices;
  u32 axis;
};

/// What a sparse tensor is made of. Each list is to be concatenated along `axis`, and indices may repeat.
struct SparseParts {
  /// The number of slices.
  std::uint64_t count() const;

  u32 axis;
  std::vector<Tensor> values;  ///< Empty once the tensor has been made dense. The indices stay known.
  std::vector<Tensor> indices;
};

/// Zeros of this shape, which has no batch, with the slices added at their indices.
Tensor sparse(const Shape &shape, SparseParts parts);
/// A sparse tensor without slices of its own: `x`, which must be zero but at these index codes.
Tensor zero_but_at(const Tensor &x, const Tensor &indices, u32 axis);
/// Null unless `x` is all of a sparse tensor.
const SparseParts *sparse_parts(const Tensor &x);
/// `a + b`, which is sparse if both are. If only `b` is, its slices are added to `a`.
Tensor add_sparse(const Tensor &a, const Tensor &b);

/// For each sparse tensor, its slices with those of equal indices summed. Sizes do not depend on how many indices
/// differ: the slices that are left over are zero, and have the code of no index.
std::vector<IndexedSlices> coalesce(std::span<const Tensor> xs);
/// Whether `coalesce` can find the equal indices on the host. Otherwise it must sort them on the device.
bool has_indices_on_host(const SparseParts &parts);
/// For an axis of `size` places: the code of each place that `parts` has a slice for, and else that of no index.
Tensor touched_places(const SparseParts &parts, u32 size);

/// `put` for long-lived state, which is revocable as with `make_revocable`. It waits until nothing else holds `table`
/// and then takes its memory, so a copy is made only if the result is read while the old table is still in use.
Tensor update_slices(const Tensor &table, const IndexedSlices &slices);

}  // namespace primitiv::ops
