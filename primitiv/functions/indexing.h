// Reading and writing by index, and sorting. Each throws if dim >= 8. An index on the device that is out of range makes
// the next read, wait or save throw.
#pragma once

#include <cstdint>
#include <vector>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// Sample b takes index ids[b] of `dim`, which becomes 1. Throws unless there are ids, all in range, and their count
/// obeys the batch rule.
template <NodeOrTensor Var>
Var pick(const Var &x, const std::vector<std::uint32_t> &ids, std::uint32_t dim);

/// The columns `ids` of a {width, vocabulary} table as {width, length}, with a sample for every `length` ids. Throws if
/// the table has a batch, an id is too large, or the ids do not make whole samples.
template <NodeOrTensor Var>
Var embedding(const Var &table, const std::vector<std::uint32_t> &ids, std::uint32_t length = 1);
/// The same for {length} or {1, length} U32 ids on the device, whose batch the result takes.
template <NodeOrTensor Var, std::same_as<Var> Ids>
Var embedding(const Var &table, const Ids &ids);

/// `x` read along `dim` at `indices`, whose size there the result takes: for dim 0, y[i, j] = x[indices[i, j], j].
/// Their other dims must be x's or 1, and the batch rule holds. They are U32, U8 or F32 and get no gradient.
template <NodeOrTensor Var>
Var gather(const Var &x, const Var &indices, std::uint32_t dim);

template <NodeOrTensor Var>
struct TopK {
  Var values, indices;
};
/// The `k` largest elements along `dim`, largest first, and their indices as `gather` takes them. Ties go by index, and
/// NaN comes first. The indices are F32, or U32 if x[dim] is above 2^24. Throws unless
/// 0 < k <= x[dim].
template <NodeOrTensor Var>
TopK<Var> topk(const Var &x, std::uint32_t k, std::uint32_t dim);

/// All elements along `dim`, smallest first, and their indices likewise. Ties go by index, and NaN comes last.
template <NodeOrTensor Var>
TopK<Var> sort(const Var &x, std::uint32_t dim);

/// The transpose of `gather`: `dim` gets `size`, and for dim 0, x[i, j] is added to y[indices[i, j], j]. The indices'
/// dims must be x's or 1, and the batch rule holds.
template <NodeOrTensor Var>
Var scatter_add(const Var &x, const Var &indices, std::uint32_t dim, std::uint32_t size);

/// F32 with `size` along `dim`: 1 at each index, and 0 elsewhere. The indices are as `gather` takes them. Throws unless
/// their `dim` has size 1.
template <NodeOrTensor Var>
Var one_hot(const Var &indices, std::uint32_t dim, std::uint32_t size);

namespace batch {

/// Those samples, repeats allowed; throws unless there are ids, all in range.
template <NodeOrTensor Var>
Var pick(const Var &x, const std::vector<std::uint32_t> &ids);

}  // namespace batch

}  // namespace primitiv::functions
