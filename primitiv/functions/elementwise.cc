#include "primitiv/functions/elementwise.h"

#include "primitiv/functions/define.h"

namespace primitiv::functions {

using namespace detail;

PRIMITIV_DEFINE_BINARY(add, ADD)
PRIMITIV_DEFINE_BINARY(subtract, SUBTRACT)
PRIMITIV_DEFINE_BINARY(multiply, MULTIPLY)
PRIMITIV_DEFINE_BINARY(divide, DIVIDE)

PRIMITIV_DEFINE_UNARY(negative, NEGATE)
PRIMITIV_DEFINE_UNARY(abs, ABS)
PRIMITIV_DEFINE_UNARY(sqrt, SQRT)
PRIMITIV_DEFINE_UNARY(rsqrt, RSQRT)
PRIMITIV_DEFINE_UNARY(exp, EXP)
PRIMITIV_DEFINE_UNARY(expm1, EXPM1)
PRIMITIV_DEFINE_UNARY(log, LOG)
PRIMITIV_DEFINE_UNARY(log1p, LOG1P)
PRIMITIV_DEFINE_UNARY(tanh, TANH)
PRIMITIV_DEFINE_UNARY(sin, SIN)
PRIMITIV_DEFINE_UNARY(cos, COS)
PRIMITIV_DEFINE_UNARY(tan, TAN)
PRIMITIV_DEFINE_UNARY(erf, ERF)
PRIMITIV_DEFINE_UNARY(floor, FLOOR)
PRIMITIV_DEFINE_UNARY(sign, SIGN)

template <NodeOrTensor Var>
Var positive(const Var &x) {
  return unary("positive", x, autodiff::Identity{}, Promotion::REARRANGED);
}
PRIMITIV_FOR_BOTH(positive)

template <NodeOrTensor Var>
Var pow(const Var &a, const Var &b) {
  return binary("pow", Op::POW, a, b);
}
PRIMITIV_FOR_BOTH_2(pow)

// The common exponents have much faster operations, which are nearly as exact.
template <NodeOrTensor Var>
Var pow(const Var &a, float b) {
  constexpr float LARGEST_MULTIPLIED = 8;
  if (std::abs(b) <= LARGEST_MULTIPLIED && b == std::trunc(b)) {
    return unary("pow", a, autodiff::IntegerPower{static_cast<std::int32_t>(b)});
  }
  if (std::abs(b) == 0.5f) return unary("pow", a, autodiff::Map{b > 0 ? Op::SQRT : Op::RSQRT});
  return unary("pow", a, autodiff::MapWithNumber{Op::POW, 0, b});
}
PRIMITIV_FOR_BOTH(pow, float)

template <NodeOrTensor Var>
Var pow(float a, const Var &b) {
  return unary("pow", b, autodiff::MapWithNumber{Op::POW, 1, a});
}
template Node pow(float, const Node &);
template Tensor pow(float, const Tensor &);

template <NodeOrTensor Var>
Var pown(const Var &x, std::int32_t k) {
  return unary("pown", x, autodiff::IntegerPower{k});
}
PRIMITIV_FOR_BOTH(pown, std::int32_t)

}  // namespace primitiv::functions
