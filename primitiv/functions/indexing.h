// Reading and writing by index, and sorting. Each throws if dim >= 8. An index on the device that is out of range makes
// the next read, wait or save throw.
#pragma once

#include <cstdint>
#include <vector>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// Sample b takes index ids[b] of `dim`, which becomes 1. Throws unless there are ids, all in range, and their count
/// is 1 or the batch size, unless that is 1.
template <NodeOrTensor Var>
PRIMITIV_API Var pick(const Var &x, const std::vector<std::uint32_t> &ids, std::uint32_t dim);

/// The columns `ids` of a {width, vocabulary} table as {width, length}, with a sample for every `length` ids. Throws if
/// the table has a batch, an id is too large, or the ids do not make whole samples.
template <NodeOrTensor Var>
PRIMITIV_API Var embedding(const Var &table, const std::vector<std::uint32_t> &ids, std::uint32_t length = 1);
/// The same for {length} or {1, length} U32 ids on the device, whose batch the result takes.
template <NodeOrTensor Var, std::same_as<Var> Ids>
PRIMITIV_API Var embedding(const Var &table, const Ids &ids);
PRIMITIV_REFUSE_MIXING(embedding);

/// `x` read along `dim` at `indices`, whose size there the result takes: for dim 0, y[i, j] = x[indices[i, j], j].
/// Their other dims must be x's or 1, and batch sizes must be equal or 1. They are U32, U8 or F32 and get no gradient.
template <NodeOrTensor Var>
PRIMITIV_API Var gather(const Var &x, const Var &indices, std::uint32_t dim);
PRIMITIV_REFUSE_MIXING(gather);

/// The result of `topk` and `sort`. Both members have the same shape.
template <NodeOrTensor Var>
struct TopK {
  Var values;   ///< The chosen elements, in order.
  Var indices;  ///< Where each stood along the dim, as `gather` takes them.
};
/// The `k` largest elements along `dim`, largest first, and their indices as `gather` takes them. Ties go by index, and
/// NaN comes first. The indices are F32, or U32 if x[dim] is above 2^24. Throws unless
/// 0 < k <= x[dim].
template <NodeOrTensor Var>
PRIMITIV_API TopK<Var> topk(const Var &x, std::uint32_t k, std::uint32_t dim);

/// All elements along `dim`, smallest first, and their indices likewise. Ties go by index, and NaN comes last.
template <NodeOrTensor Var>
PRIMITIV_API TopK<Var> sort(const Var &x, std::uint32_t dim);

/// The transpose of `gather`: `dim` gets `size`, and for dim 0, x[i, j] is added to y[indices[i, j], j]. The indices'
/// dims must be x's or 1, and batch sizes must be equal or 1.
template <NodeOrTensor Var>
PRIMITIV_API Var scatter_add(const Var &x, const Var &indices, std::uint32_t dim, std::uint32_t size);
PRIMITIV_REFUSE_MIXING(scatter_add);

/// As `scatter_add`, with the largest of the elements that meet at an index, or -infinity where there is none. NaN
/// counts as the largest, and at a tie the first element gets the gradient.
template <NodeOrTensor Var>
PRIMITIV_API Var scatter_max(const Var &x, const Var &indices, std::uint32_t dim, std::uint32_t size);
PRIMITIV_REFUSE_MIXING(scatter_max);

/// F32 with `size` along `dim`: 1 at each index, and 0 elsewhere. The indices are as `gather` takes them. Throws unless
/// their `dim` has size 1.
template <NodeOrTensor Var>
PRIMITIV_API Var one_hot(const Var &indices, std::uint32_t dim, std::uint32_t size);

/// Functions along the batch, where those of the same name in `functions` work along a dim.
namespace batch {

/// A batch of the samples at `ids`, which may repeat. Throws unless there are ids, all in range.
template <NodeOrTensor Var>
PRIMITIV_API Var pick(const Var &x, const std::vector<std::uint32_t> &ids);

}  // namespace batch

}  // namespace primitiv::functions
