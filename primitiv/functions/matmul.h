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

}  // namespace primitiv::functions
