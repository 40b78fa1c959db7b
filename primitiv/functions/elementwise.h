// Arithmetic and mathematical functions, applied element by element with no checks of their domains.
#pragma once

#include "primitiv/graph/graph.h"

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
template <NodeOrTensor Var> Var erf(const Var &x);
/// 1 / sqrt(x).
template <NodeOrTensor Var> Var rsqrt(const Var &x);
/// log(1 + x) and exp(x) - 1, accurate near 0.
template <NodeOrTensor Var> Var log1p(const Var &x);
template <NodeOrTensor Var> Var expm1(const Var &x);
/// x to the power k.
template <NodeOrTensor Var> Var pown(const Var &x, std::int32_t k);
/// These two pass no gradient. The sign is -1, 0 or 1.
template <NodeOrTensor Var> Var floor(const Var &x);
template <NodeOrTensor Var> Var sign(const Var &x);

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
