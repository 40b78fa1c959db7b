// Matrix products. Batches must be equal or 1.
#pragma once

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// The matrix product: {m, k} times {k, n} gives {m, n}. Throws if a depth exceeds 2 or the inner sizes differ.
template <NodeOrTensor Var>
PRIMITIV_API Var matmul(const Var &a, const Var &b);
PRIMITIV_REFUSE_MIXING(matmul);

/// weight x + bias for every column: x {inputs, ...}, weight {outputs, inputs} and bias {outputs} give {outputs, ...}.
/// The bias may be absent. Throws if sizes disagree, or the bias has a batch.
template <NodeOrTensor Var>
PRIMITIV_API Var linear(const Var &x, const Var &weight, const Var &bias = Var());
PRIMITIV_REFUSE_MIXING(linear);

/// A matrix product for each index of the dims from 2 on: {m, k, ...} and {k, n, ...} give {m, n, ...}. Throws if the
/// inner sizes differ, or those of a further dim differ and neither is 1.
template <NodeOrTensor Var>
PRIMITIV_API Var batched_matmul(const Var &a, const Var &b);
PRIMITIV_REFUSE_MIXING(batched_matmul);

/// Multiplies the first sizes[0] columns of `x` {k, n} by matrix 0 of `weights` {m, k, groups}, the next sizes[1] by
/// matrix 1, and so on, which gives {m, n}. The `sizes` {groups} may be 0, stay on the device and get no gradient.
/// Throws if the shapes disagree, there is a batch, or there are over 4,096 groups or 2^24 columns. Unless the sizes
/// are whole numbers that add up to n, the next read, wait or save throws.
template <NodeOrTensor Var>
PRIMITIV_API Var grouped_matmul(const Var &weights, const Var &x, const Var &sizes);
PRIMITIV_REFUSE_MIXING(grouped_matmul);

}  // namespace primitiv::functions
