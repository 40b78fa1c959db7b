// Activation functions. Each keeps its argument's shape.
#pragma once

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

// clang-format off

/// 1 / (1 + e^-x).
template <NodeOrTensor Var> Var sigmoid(const Var &x);
/// log(1 + e^x).
template <NodeOrTensor Var> Var softplus(const Var &x);

/// x where it is positive; elsewhere 0, 0.01 x, a x, and a (e^x - 1). `selu` is s times `elu`.
template <NodeOrTensor Var> Var relu(const Var &x);
template <NodeOrTensor Var> Var lrelu(const Var &x);
template <NodeOrTensor Var> Var prelu(const Var &x, float a);
template <NodeOrTensor Var> Var elu(const Var &x, float a);
template <NodeOrTensor Var> Var selu(const Var &x, float a = 1.6732632423543772f, float s = 1.0507009873554805f);

/// x times the standard normal distribution function at x.
template <NodeOrTensor Var> Var gelu(const Var &x);
/// Its approximation x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2.
template <NodeOrTensor Var> Var gelu_tanh(const Var &x);
/// x sigmoid(x).
template <NodeOrTensor Var> Var silu(const Var &x);

// clang-format on

}  // namespace primitiv::functions
