// Arithmetic and mathematical functions, applied element by element. A function of one value keeps its shape. None
// checks its domain: outside it, the result is NaN or infinite.
#pragma once

#include "primitiv/graph/graph.h"

namespace primitiv {
/// The operations on Nodes and Tensors, usually abbreviated with `namespace F = primitiv::functions`. Where a function
/// takes several values, their batch sizes must be equal or 1, and a single sample then serves the whole batch.
namespace functions {

// clang-format off

/// `x` itself.
template <NodeOrTensor Var> PRIMITIV_API Var positive(const Var &x);
/// The negation -x of each element.
template <NodeOrTensor Var> PRIMITIV_API Var negative(const Var &x);
/// The absolute value of each element.
template <NodeOrTensor Var> PRIMITIV_API Var abs(const Var &x);
/// The square root of each element, which is NaN below 0.
template <NodeOrTensor Var> PRIMITIV_API Var sqrt(const Var &x);
/// e to the power of each element.
template <NodeOrTensor Var> PRIMITIV_API Var exp(const Var &x);
/// The natural logarithm of each element, which is -infinity at 0 and NaN below.
template <NodeOrTensor Var> PRIMITIV_API Var log(const Var &x);
/// The hyperbolic tangent of each element.
template <NodeOrTensor Var> PRIMITIV_API Var tanh(const Var &x);
/// The sine of each element, in radians.
template <NodeOrTensor Var> PRIMITIV_API Var sin(const Var &x);
/// The cosine of each element, in radians.
template <NodeOrTensor Var> PRIMITIV_API Var cos(const Var &x);
/// The tangent of each element, in radians.
template <NodeOrTensor Var> PRIMITIV_API Var tan(const Var &x);
/// The Gauss error function of each element.
template <NodeOrTensor Var> PRIMITIV_API Var erf(const Var &x);
/// 1 / sqrt(x).
template <NodeOrTensor Var> PRIMITIV_API Var rsqrt(const Var &x);
/// log(1 + x), accurate near 0.
template <NodeOrTensor Var> PRIMITIV_API Var log1p(const Var &x);
/// exp(x) - 1, accurate near 0.
template <NodeOrTensor Var> PRIMITIV_API Var expm1(const Var &x);
/// x to the integer power k.
template <NodeOrTensor Var> PRIMITIV_API Var pown(const Var &x, std::int32_t k);
/// Each element rounded down to a whole number. It passes no gradient.
template <NodeOrTensor Var> PRIMITIV_API Var floor(const Var &x);
/// The sign of each element: -1, 0 or 1. It passes no gradient.
template <NodeOrTensor Var> PRIMITIV_API Var sign(const Var &x);

/// a + b. A dim or a batch of size 1 is broadcast to the other operand's. Throws unless that gives the dims of one of
/// the two operands.
template <NodeOrTensor Var> PRIMITIV_API Var add(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var add(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var add(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(add);
/// a - b, with the shapes and errors of `add`.
template <NodeOrTensor Var> PRIMITIV_API Var subtract(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var subtract(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var subtract(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(subtract);
/// The elementwise product of a and b, with the shapes and errors of `add`. For matrix products see `matmul`.
template <NodeOrTensor Var> PRIMITIV_API Var multiply(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var multiply(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var multiply(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(multiply);
/// a / b, with the shapes and errors of `add`.
template <NodeOrTensor Var> PRIMITIV_API Var divide(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var divide(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var divide(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(divide);
/// a to the power b, with the shapes and errors of `add`.
template <NodeOrTensor Var> PRIMITIV_API Var pow(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var pow(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var pow(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(pow);

}  // namespace functions

/// The same as `functions::positive` and `functions::add`.
template <NodeOrTensor Var> Var operator+(const Var &x) { return functions::positive(x); }
template <NodeOrTensor Var> Var operator+(const Var &a, const Var &b) { return functions::add(a, b); }
template <NodeOrTensor Var> Var operator+(const Var &a, float b) { return functions::add(a, b); }
template <NodeOrTensor Var> Var operator+(float a, const Var &b) { return functions::add(a, b); }
PRIMITIV_REFUSE_MIXED_OPERANDS(operator+);
/// The same as `functions::negative` and `functions::subtract`.
template <NodeOrTensor Var> Var operator-(const Var &x) { return functions::negative(x); }
template <NodeOrTensor Var> Var operator-(const Var &a, const Var &b) { return functions::subtract(a, b); }
template <NodeOrTensor Var> Var operator-(const Var &a, float b) { return functions::subtract(a, b); }
template <NodeOrTensor Var> Var operator-(float a, const Var &b) { return functions::subtract(a, b); }
PRIMITIV_REFUSE_MIXED_OPERANDS(operator-);
/// The same as `functions::multiply`, which is elementwise.
template <NodeOrTensor Var> Var operator*(const Var &a, const Var &b) { return functions::multiply(a, b); }
template <NodeOrTensor Var> Var operator*(const Var &a, float b) { return functions::multiply(a, b); }
template <NodeOrTensor Var> Var operator*(float a, const Var &b) { return functions::multiply(a, b); }
PRIMITIV_REFUSE_MIXED_OPERANDS(operator*);
/// The same as `functions::divide`.
template <NodeOrTensor Var> Var operator/(const Var &a, const Var &b) { return functions::divide(a, b); }
template <NodeOrTensor Var> Var operator/(const Var &a, float b) { return functions::divide(a, b); }
template <NodeOrTensor Var> Var operator/(float a, const Var &b) { return functions::divide(a, b); }
PRIMITIV_REFUSE_MIXED_OPERANDS(operator/);

/// `a = a + b`. Copies of `a` still refer to the old value.
inline Node &operator+=(Node &a, const Node &b) { return a = a + b; }
inline Node &operator+=(Node &a, float b) { return a = a + b; }
PRIMITIV_REFUSE_MIXED_OPERANDS(operator+=);
/// `a = a - b`. Copies of `a` still refer to the old value.
inline Node &operator-=(Node &a, const Node &b) { return a = a - b; }
inline Node &operator-=(Node &a, float b) { return a = a - b; }
PRIMITIV_REFUSE_MIXED_OPERANDS(operator-=);
/// `a = a * b`. Copies of `a` still refer to the old value.
inline Node &operator*=(Node &a, const Node &b) { return a = a * b; }
inline Node &operator*=(Node &a, float b) { return a = a * b; }
PRIMITIV_REFUSE_MIXED_OPERANDS(operator*=);
/// `a = a / b`. Copies of `a` still refer to the old value.
inline Node &operator/=(Node &a, const Node &b) { return a = a / b; }
inline Node &operator/=(Node &a, float b) { return a = a / b; }
PRIMITIV_REFUSE_MIXED_OPERANDS(operator/=);

// clang-format on

}  // namespace primitiv
