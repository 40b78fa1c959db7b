// Activation functions. Each keeps its argument's shape.
#pragma once

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

// clang-format off

/// 1 / (1 + e^-x), in the shape of `x`.
template <NodeOrTensor Var> PRIMITIV_API Var sigmoid(const Var &x);
/// log(1 + e^x), in the shape of `x`.
template <NodeOrTensor Var> PRIMITIV_API Var softplus(const Var &x);

/// max(x, 0), in the shape of `x`.
template <NodeOrTensor Var> PRIMITIV_API Var relu(const Var &x);
/// The leaky ReLU: x where it is positive, and 0.01 x elsewhere.
template <NodeOrTensor Var> PRIMITIV_API Var lrelu(const Var &x);
/// The leaky ReLU with a chosen slope: x where it is positive, and a x elsewhere.
template <NodeOrTensor Var> PRIMITIV_API Var prelu(const Var &x, float a);
/// The exponential linear unit: x where it is positive, and a (e^x - 1) elsewhere.
template <NodeOrTensor Var> PRIMITIV_API Var elu(const Var &x, float a);
/// The scaled exponential linear unit: s times `elu(x, a)`.
template <NodeOrTensor Var>
PRIMITIV_API Var selu(const Var &x, float a = 1.6732632423543772f, float s = 1.0507009873554805f);

/// The Gaussian error linear unit: x times the standard normal distribution function at x.
template <NodeOrTensor Var> PRIMITIV_API Var gelu(const Var &x);
/// The usual approximation of `gelu`: x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2.
template <NodeOrTensor Var> PRIMITIV_API Var gelu_tanh(const Var &x);
/// x sigmoid(x), which is also called swish.
template <NodeOrTensor Var> PRIMITIV_API Var silu(const Var &x);

// clang-format on

}  // namespace primitiv::functions
