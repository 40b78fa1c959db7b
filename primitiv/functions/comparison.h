// Comparing and choosing, element by element. As in arithmetic, a dim or a batch of size 1 is broadcast to the other
// operand's, and a number may stand for an operand. A comparison gives 1 or 0, and a condition is true wherever it is
// not 0.
#pragma once

#include <cstdint>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

// clang-format off

/// The larger of each pair, or NaN if either is. At a tie each operand gets half the gradient. Shapes and errors are
/// those of `add`.
template <NodeOrTensor Var> PRIMITIV_API Var maximum(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var maximum(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var maximum(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(maximum);
/// The smaller of each pair, by the rules of `maximum`.
template <NodeOrTensor Var> PRIMITIV_API Var minimum(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var minimum(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var minimum(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(minimum);
/// 1 where a == b, and 0 elsewhere. It passes no gradient. Shapes and errors are those of `add`.
template <NodeOrTensor Var> PRIMITIV_API Var equal(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var equal(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var equal(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(equal);
/// 1 where a != b, by the rules of `equal`.
template <NodeOrTensor Var> PRIMITIV_API Var not_equal(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var not_equal(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var not_equal(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(not_equal);
/// 1 where a < b, by the rules of `equal`.
template <NodeOrTensor Var> PRIMITIV_API Var less(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var less(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var less(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(less);
/// 1 where a <= b, by the rules of `equal`.
template <NodeOrTensor Var> PRIMITIV_API Var less_equal(const Var &a, const Var &b);
template <NodeOrTensor Var> PRIMITIV_API Var less_equal(const Var &a, float b);
template <NodeOrTensor Var> PRIMITIV_API Var less_equal(float a, const Var &b);
PRIMITIV_REFUSE_MIXING(less_equal);
/// 1 where a > b, by the rules of `equal`.
template <NodeOrTensor Var> Var greater(const Var &a, const Var &b) { return functions::less(b, a); }
template <NodeOrTensor Var> Var greater(const Var &a, float b) { return functions::less(b, a); }
template <NodeOrTensor Var> Var greater(float a, const Var &b) { return functions::less(b, a); }
PRIMITIV_REFUSE_MIXING(greater);
/// 1 where a >= b, by the rules of `equal`.
template <NodeOrTensor Var> Var greater_equal(const Var &a, const Var &b) { return functions::less_equal(b, a); }
template <NodeOrTensor Var> Var greater_equal(const Var &a, float b) { return functions::less_equal(b, a); }
template <NodeOrTensor Var> Var greater_equal(float a, const Var &b) { return functions::less_equal(b, a); }
PRIMITIV_REFUSE_MIXING(greater_equal);

// clang-format on

/// `x` limited to [lower, upper]. The gradient passes within that range. Throws unless lower <= upper.
template <NodeOrTensor Var>
PRIMITIV_API Var clamp(const Var &x, float lower, float upper);

/// `a` where the condition holds and `b` elsewhere. The one not chosen may be anything, and gets a gradient of 0.
template <NodeOrTensor Var>
PRIMITIV_API Var where(const Var &condition, const Var &a, const Var &b);
template <NodeOrTensor Var>
PRIMITIV_API Var where(const Var &condition, const Var &a, float b);
template <NodeOrTensor Var>
PRIMITIV_API Var where(const Var &condition, float a, const Var &b);
template <NodeOrTensor Var>
PRIMITIV_API Var where(const Var &condition, float a, float b);
PRIMITIV_REFUSE_MIXING(where);

/// The lower triangle of each matrix over dims 0 and 1: zeros except where column - row <= diagonal.
template <NodeOrTensor Var>
PRIMITIV_API Var tril(const Var &x, std::int32_t diagonal = 0);
/// The upper triangle of each matrix over dims 0 and 1: zeros except where column - row >= diagonal.
template <NodeOrTensor Var>
PRIMITIV_API Var triu(const Var &x, std::int32_t diagonal = 0);

}  // namespace primitiv::functions
