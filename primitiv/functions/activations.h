// Elementwise functions beyond those of 0.4. Each keeps its argument's shape.
#pragma once

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// x times the standard normal distribution function at x.
template <NodeOrTensor Var>
Var gelu(const Var &x);
/// Its approximation x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2.
template <NodeOrTensor Var>
Var gelu_tanh(const Var &x);
/// x sigmoid(x).
template <NodeOrTensor Var>
Var silu(const Var &x);
template <NodeOrTensor Var>
Var erf(const Var &x);
/// log(1 + x) and exp(x) - 1, accurate near 0.
template <NodeOrTensor Var>
Var log1p(const Var &x);
template <NodeOrTensor Var>
Var expm1(const Var &x);
/// 1 / sqrt(x).
template <NodeOrTensor Var>
Var rsqrt(const Var &x);
/// These two pass no gradient. The sign is -1, 0 or 1.
template <NodeOrTensor Var>
Var floor(const Var &x);
template <NodeOrTensor Var>
Var sign(const Var &x);

}  // namespace primitiv::functions
