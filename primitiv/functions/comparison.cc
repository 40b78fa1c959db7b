#include "primitiv/functions/comparison.h"

#include <algorithm>

#include "primitiv/autodiff/trace.h"
#include "primitiv/functions/define.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;

constexpr BinaryRule MAXIMUM{"maximum", Op::MAX, KEEP_X | KEEP_Y};
constexpr BinaryRule MINIMUM{"minimum", Op::MIN, KEEP_X | KEEP_Y};
constexpr BinaryRule EQUAL{"equal", Op::EQUAL, NO_GRADIENT};
constexpr BinaryRule NOT_EQUAL{"not_equal", Op::NOT_EQUAL, NO_GRADIENT};
constexpr BinaryRule LESS{"less", Op::LESS, NO_GRADIENT};
constexpr BinaryRule LESS_EQUAL{"less_equal", Op::LESS_EQUAL, NO_GRADIENT};

/// Keeps the elements whose position along `axis` exceeds that along the other of dims 0 and 1 by `margin` at most.
Tensor keep_triangle(const Tensor &x, u32 axis, std::int64_t margin) {
  const Shape shape = x.shape();
  // Index codes compare but do not subtract, so the margin shifts one side's positions.
  const auto shifted = [&](u32 along, std::int64_t by) {
    const auto first = static_cast<u32>(std::clamp<std::int64_t>(by, 0, shape[1 - along]));
    const Tensor line = ops::positions(x.device(), Shape().resize_dim(along, first + shape[along]), along);
    return ops::expand(ops::slice(line, along, first, first + shape[along]), shape);
  };
  return ops::select(map(Op::LESS_EQUAL, shifted(axis, -margin), shifted(1 - axis, margin)), x, 0.f);
}

template <NodeOrTensor Var>
Var triangle(const char *name, const Var &x, u32 axis, std::int64_t margin) {
  const auto keep = [=](const Tensor &v) { return keep_triangle(v, axis, margin); };
  return unary(name, x, KEEP_NONE, keep, [keep](Backward &b) { return keep(b.gy()); });
}

}  // namespace

PRIMITIV_DEFINE_BINARY(maximum, MAXIMUM)
PRIMITIV_DEFINE_BINARY(minimum, MINIMUM)
PRIMITIV_DEFINE_BINARY(equal, EQUAL)
PRIMITIV_DEFINE_BINARY(not_equal, NOT_EQUAL)
PRIMITIV_DEFINE_BINARY(less, LESS)
PRIMITIV_DEFINE_BINARY(less_equal, LESS_EQUAL)

template <NodeOrTensor Var>
Var clamp(const Var &x, float lower, float upper) {
  PRIMITIV_REQUIRE(lower <= upper, "clamp: the lower bound must not exceed the upper, got {} and {}", lower, upper);
  const auto held = [=](const Tensor &v) { return map(Op::MIN, map(Op::MAX, v, lower), upper); };
  const auto gradient = [held](const Tensor &v, const Tensor &gy) {
    return ops::select(map(Op::EQUAL, held(v), v), gy, 0.f);
  };
  const auto value = [held, gradient](const Tensor &v) {
    return Trace::with_gradient(
        v, [&] { return held(v); }, [v, gradient](const Tensor &, const Tensor &gy) { return gradient(v, gy); });
  };
  return unary(
      "clamp", x, KEEP_X, value, [gradient](Backward &b) { return gradient(b.x(0), b.gy()); }, by_sample(lower, upper));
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
  return apply<Var>(
      {"where", shape, KEEP_X0, TypeRule::exactly(typing), by_sample()}, {&condition, &a, &b},
      [](Forward &f) { return ops::select(f.x(0), f.x(1), f.x(2)); },
      [](Backward &call) {
        if (call.wants(1)) call.gx(1).add(ops::select(call.x(0), call.gy(), 0.f));
        if (call.wants(2)) call.gx(2).add(ops::select(call.x(0), 0.f, call.gy()));
      });
}
template Node where(const Node &, const Node &, const Node &);
template Tensor where(const Tensor &, const Tensor &, const Tensor &);

template <NodeOrTensor Var>
Var where(const Var &condition, const Var &a, float b) {
  return where(condition, a, constant_beside(condition, b));
}
template Node where(const Node &, const Node &, float);
template Tensor where(const Tensor &, const Tensor &, float);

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
  return triangle("tril", x, 1, diagonal);
}
PRIMITIV_FOR_BOTH(tril, std::int32_t)

template <NodeOrTensor Var>
Var triu(const Var &x, std::int32_t diagonal) {
  return triangle("triu", x, 0, -std::int64_t{diagonal});
}
PRIMITIV_FOR_BOTH(triu, std::int32_t)

}  // namespace primitiv::functions
