// Casts, and ids that stay on the device. docs/types.md says which type each function gives.
#pragma once

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// `x` stored as `type`: F32, BF16, F16, U8 or U32; throws for another. Floats round to nearest even, and the gradient
/// passes between them. A byte rounds and saturates. An id is truncated, and is no id if negative or above
/// 2,130,706,431.
template <NodeOrTensor Var>
Var cast(const Var &x, ElementType type);

/// The U32 index of the largest or smallest element along `dim`, which becomes 1. Ties give the lowest index, and NaN
/// wins. They throw if dim >= 8.
template <NodeOrTensor Var>
Var argmax(const Var &x, std::uint32_t dim);
template <NodeOrTensor Var>
Var argmin(const Var &x, std::uint32_t dim);

namespace random {

/// A U32 index along `dim`, which becomes 1, drawn with the probabilities `softmax(logits, dim)`. Throws if dim >= 8.
/// Logits that hold NaN, or whose maximum is infinite, make the next read, wait or save throw.
template <NodeOrTensor Var>
Var categorical(const Var &logits, std::uint32_t dim);

}  // namespace random
}  // namespace primitiv::functions
