#include "primitiv/functions/comparison.h"

#include "primitiv/functions/define.h"

namespace primitiv::functions {

using namespace detail;

PRIMITIV_DEFINE_BINARY(maximum, MAX)
PRIMITIV_DEFINE_BINARY(minimum, MIN)
PRIMITIV_DEFINE_BINARY(equal, EQUAL)
PRIMITIV_DEFINE_BINARY(not_equal, NOT_EQUAL)
PRIMITIV_DEFINE_BINARY(less, LESS)
PRIMITIV_DEFINE_BINARY(less_equal, LESS_EQUAL)

template <NodeOrTensor Var>
Var clamp(const Var &x, float lower, float upper) {
  PRIMITIV_REQUIRE(lower <= upper, "clamp: the lower bound must not exceed the upper, got {} and {}", lower, upper);
  return unary("clamp", x, autodiff::Clamp{lower, upper});
}
PRIMITIV_FOR_BOTH(clamp, float, float)

template <NodeOrTensor Var>
Var where(const Var &condition, const Var &a, const Var &b) {
  const bool leads = stretches(a.shape(), condition.shape());
  const Shape shape = elementwise_shape("where", elementwise_shape("where", a.shape(), (leads ? condition : b).shape()),
                                        (leads ? b : condition).shape());
  require_numbers("where", typing_of(condition).type);
  TypeInference choices({Promotion::REARRANGED});
  const Typing typing = choices.add(typing_of(a)).add(typing_of(b)).result("where", a.device());
  return apply<Var>({"where", shape, TypeRule::exactly(typing)}, autodiff::Map{Op::SELECT}, {&condition, &a, &b});
}
template Node where(const Node &, const Node &, const Node &);
template Tensor where(const Tensor &, const Tensor &, const Tensor &);

template <NodeOrTensor Var>
Var where(const Var &condition, const Var &a, float b) {
  return where(condition, a, constant_beside(condition, b));
}
PRIMITIV_FOR_BOTH_2(where, float)

template <NodeOrTensor Var>
Var where(const Var &condition, float a, const Var &b) {
  return where(condition, constant_beside(condition, a), b);
}
template Node where(const Node &, float, const Node &);
template Tensor where(const Tensor &, float, const Tensor &);

template <NodeOrTensor Var>
Var where(const Var &condition, float a, float b) {
  return where(condition, constant_beside(condition, a), b);
}
PRIMITIV_FOR_BOTH(where, float, float)

template <NodeOrTensor Var>
Var tril(const Var &x, std::int32_t diagonal) {
  return unary("tril", x, autodiff::Triangle{1, diagonal});
}
PRIMITIV_FOR_BOTH(tril, std::int32_t)

template <NodeOrTensor Var>
Var triu(const Var &x, std::int32_t diagonal) {
  return unary("triu", x, autodiff::Triangle{0, -std::int64_t{diagonal}});
}
PRIMITIV_FOR_BOTH(triu, std::int32_t)

}  // namespace primitiv::functions
