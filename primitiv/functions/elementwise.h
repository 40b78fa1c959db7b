// Functions applied element by element, with no checks of their domains.
#pragma once

#include "primitiv/graph/graph.h"
#include "primitiv/tensor/device.h"

namespace primitiv {
namespace functions {

// clang-format off

/// Each of these has x's shape.
template <NodeOrTensor Var> Var positive(const Var &x);
template <NodeOrTensor Var> Var negative(const Var &x);
template <NodeOrTensor Var> Var abs(const Var &x);
template <NodeOrTensor Var> Var sqrt(const Var &x);
template <NodeOrTensor Var> Var exp(const Var &x);
template <NodeOrTensor Var> Var log(const Var &x);
template <NodeOrTensor Var> Var tanh(const Var &x);
template <NodeOrTensor Var> Var sin(const Var &x);
template <NodeOrTensor Var> Var cos(const Var &x);
template <NodeOrTensor Var> Var tan(const Var &x);
template <NodeOrTensor Var> Var sigmoid(const Var &x);
template <NodeOrTensor Var> Var softplus(const Var &x);
template <NodeOrTensor Var> Var pown(const Var &x, std::int32_t k);

/// x where it is positive; elsewhere 0, 0.01 x, a x, and a (e^x - 1). `selu` is s times `elu`.
template <NodeOrTensor Var> Var relu(const Var &x);
template <NodeOrTensor Var> Var lrelu(const Var &x);
template <NodeOrTensor Var> Var prelu(const Var &x, float a);
template <NodeOrTensor Var> Var elu(const Var &x, float a);
template <NodeOrTensor Var> Var selu(const Var &x, float a = 1.6732632423543772f, float s = 1.0507009873554805f);

/// x, through which no gradient passes.
template <NodeOrTensor Var> Var stop_gradient(const Var &x);
/// x on another device, or the default one. Gradients flow back.
template <NodeOrTensor Var> Var copy(const Var &x, Device *device = nullptr);
template <NodeOrTensor Var> Var copy(const Var &x, Device &device) { return copy(x, &device); }
/// If enabled, zeroes each element with probability `rate` and scales the rest by 1 / (1 - rate); throws outside [0, 1].
template <NodeOrTensor Var> Var dropout(const Var &x, float rate, bool enabled);

/// A dim or a batch of 1 stretches to the other Var's. These throw unless that gives the dims of one of the two.
template <NodeOrTensor Var> Var add(const Var &a, const Var &b);
template <NodeOrTensor Var> Var add(const Var &a, float b);
template <NodeOrTensor Var> Var add(float a, const Var &b);
template <NodeOrTensor Var> Var subtract(const Var &a, const Var &b);
template <NodeOrTensor Var> Var subtract(const Var &a, float b);
template <NodeOrTensor Var> Var subtract(float a, const Var &b);
template <NodeOrTensor Var> Var multiply(const Var &a, const Var &b);
template <NodeOrTensor Var> Var multiply(const Var &a, float b);
template <NodeOrTensor Var> Var multiply(float a, const Var &b);
template <NodeOrTensor Var> Var divide(const Var &a, const Var &b);
template <NodeOrTensor Var> Var divide(const Var &a, float b);
template <NodeOrTensor Var> Var divide(float a, const Var &b);
template <NodeOrTensor Var> Var pow(const Var &a, const Var &b);
template <NodeOrTensor Var> Var pow(const Var &a, float b);
template <NodeOrTensor Var> Var pow(float a, const Var &b);

}  // namespace functions

template <NodeOrTensor Var> Var operator+(const Var &x) { return functions::positive(x); }
template <NodeOrTensor Var> Var operator-(const Var &x) { return functions::negative(x); }
template <NodeOrTensor Var> Var operator+(const Var &a, const Var &b) { return functions::add(a, b); }
template <NodeOrTensor Var> Var operator+(const Var &a, float b) { return functions::add(a, b); }
template <NodeOrTensor Var> Var operator+(float a, const Var &b) { return functions::add(a, b); }
template <NodeOrTensor Var> Var operator-(const Var &a, const Var &b) { return functions::subtract(a, b); }
template <NodeOrTensor Var> Var operator-(const Var &a, float b) { return functions::subtract(a, b); }
template <NodeOrTensor Var> Var operator-(float a, const Var &b) { return functions::subtract(a, b); }
template <NodeOrTensor Var> Var operator*(const Var &a, const Var &b) { return functions::multiply(a, b); }
template <NodeOrTensor Var> Var operator*(const Var &a, float b) { return functions::multiply(a, b); }
template <NodeOrTensor Var> Var operator*(float a, const Var &b) { return functions::multiply(a, b); }
template <NodeOrTensor Var> Var operator/(const Var &a, const Var &b) { return functions::divide(a, b); }
template <NodeOrTensor Var> Var operator/(const Var &a, float b) { return functions::divide(a, b); }
template <NodeOrTensor Var> Var operator/(float a, const Var &b) { return functions::divide(a, b); }

/// `a = a + b`, and so on. Other handles keep naming the old Node.
inline Node &operator+=(Node &a, const Node &b) { return a = a + b; }
inline Node &operator+=(Node &a, float b) { return a = a + b; }
inline Node &operator-=(Node &a, const Node &b) { return a = a - b; }
inline Node &operator-=(Node &a, float b) { return a = a - b; }
inline Node &operator*=(Node &a, const Node &b) { return a = a * b; }
inline Node &operator*=(Node &a, float b) { return a = a * b; }
inline Node &operator/=(Node &a, const Node &b) { return a = a / b; }
inline Node &operator/=(Node &a, float b) { return a = a / b; }

// clang-format on

}  // namespace primitiv
