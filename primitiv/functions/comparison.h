// Comparing and choosing, element by element. As in arithmetic, a dim or a batch of 1 stretches to the other
// operand's, and a number may stand for one. A condition is 1 or 0 as a result, and true wherever it is not 0.
#pragma once

#include <cstdint>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

// clang-format off
#define PRIMITIV_OF_TWO(name)                                       \
  template <NodeOrTensor Var> Var name(const Var &a, const Var &b); \
  template <NodeOrTensor Var> Var name(const Var &a, float b);      \
  template <NodeOrTensor Var> Var name(float a, const Var &b);
// clang-format on

/// NaN wins. At a tie each operand gets half the gradient.
PRIMITIV_OF_TWO(maximum)
PRIMITIV_OF_TWO(minimum)
/// These pass no gradient.
PRIMITIV_OF_TWO(equal)
PRIMITIV_OF_TWO(not_equal)
PRIMITIV_OF_TWO(less)
PRIMITIV_OF_TWO(less_equal)

#undef PRIMITIV_OF_TWO

template <typename A, typename B>
auto greater(const A &a, const B &b) -> decltype(functions::less(b, a)) {
  return functions::less(b, a);
}
template <typename A, typename B>
auto greater_equal(const A &a, const B &b) -> decltype(functions::less_equal(b, a)) {
  return functions::less_equal(b, a);
}

/// `x` held to [lower, upper], within which the gradient passes. Throws unless lower <= upper.
template <NodeOrTensor Var>
Var clamp(const Var &x, float lower, float upper);

/// `a` where the condition holds and `b` elsewhere. The one not chosen may be anything, and gets a gradient of 0.
template <NodeOrTensor Var>
Var where(const Var &condition, const Var &a, const Var &b);
template <NodeOrTensor Var>
Var where(const Var &condition, const Var &a, float b);
template <NodeOrTensor Var>
Var where(const Var &condition, float a, const Var &b);
template <NodeOrTensor Var>
Var where(const Var &condition, float a, float b);

/// Each matrix over dims 0 and 1, with zeros except where column - row <= diagonal.
template <NodeOrTensor Var>
Var tril(const Var &x, std::int32_t diagonal = 0);
/// The same, except where column - row >= diagonal.
template <NodeOrTensor Var>
Var triu(const Var &x, std::int32_t diagonal = 0);

}  // namespace primitiv::functions
