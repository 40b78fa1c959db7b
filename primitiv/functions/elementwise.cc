#include "primitiv/functions/elementwise.h"

#include "primitiv/autodiff/trace.h"
#include "primitiv/functions/define.h"
#include "primitiv/model/state_snapshot.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;

constexpr BinaryRule ADD{"add", Op::ADD, KEEP_NONE};
constexpr BinaryRule SUBTRACT{"subtract", Op::SUBTRACT, KEEP_NONE};
constexpr BinaryRule MULTIPLY{"multiply", Op::MULTIPLY, KEEP_X};
constexpr BinaryRule DIVIDE{"divide", Op::DIVIDE, KEEP_X1 | KEEP_Y};
constexpr BinaryRule POW{"pow", Op::POW, KEEP_X | KEEP_Y};

/// x^k for a k other than 0.
Tensor power_by_squaring(const Tensor &x, std::int64_t k) {
  if (k < 0) return 1 / power_by_squaring(x, -k);
  if (k == 1) return x;
  const Tensor half = power_by_squaring(x, k / 2);
  return k % 2 == 0 ? half * half : half * half * x;
}

Tensor integer_power_gradient(const Tensor &x, std::int64_t k, const Tensor &gy);

/// Every derivative is a power again. Those of the squarings could overflow where the result does not.
Tensor integer_power(const Tensor &x, std::int64_t k) {
  if (k == 0) return ops::constant(x.device(), x.shape(), 1);
  if (k == 1) return x;
  return Trace::with_gradient(
      x, [&] { return power_by_squaring(x, k); },
      [x, k](const Tensor &, const Tensor &gy) { return integer_power_gradient(x, k, gy); });
}

Tensor integer_power_gradient(const Tensor &x, std::int64_t k, const Tensor &gy) {
  if (k == 0) return ops::constant(x.device(), x.shape(), 0);
  return ops::times_slope(gy, static_cast<float>(k) * integer_power(x, k - 1));
}

Tensor where_positive(const Tensor &x, const Tensor &yes, const Tensor &no) {
  return ops::select(map(Op::LESS, 0.0f, x), yes, no);
}

/// At 0, the slope is that of the left branch and, as in PyTorch, the higher derivatives are those of the right one.
Tensor elu_gradient(const Tensor &x, float a, const Tensor &gy) {
  const Tensor power = Trace::with_gradient(
      x, [&] { return exp(x); },
      [x](const Tensor &y, const Tensor &g) { return ops::select(map(Op::LESS, x, 0.0f), g * y, 0.0f); });
  return where_positive(x, gy, a * gy * power);
}

Tensor elu_value(const Tensor &x, float a) {
  return Trace::with_gradient(
      x, [&] { return where_positive(x, x, a * map(Op::EXPM1, x)); },
      [x, a](const Tensor &, const Tensor &gy) { return elu_gradient(x, a, gy); });
}

/// Uniform numbers in x's shape, with one draw for each `batch` samples.
Tensor draw_like(const Tensor &x, u32 batch) {
  if (x.shape().batch() == batch) return ops::uniform(x.device(), x.shape());
  TensorList draws(x.shape().batch() / batch);
  for (Tensor &draw : draws) draw = ops::uniform(x.device(), x.shape().resize_batch(batch));
  return ops::concat(draws, BATCH);
}

}  // namespace

PRIMITIV_DEFINE_BINARY(add, ADD)
PRIMITIV_DEFINE_BINARY(subtract, SUBTRACT)
PRIMITIV_DEFINE_BINARY(multiply, MULTIPLY)
PRIMITIV_DEFINE_BINARY(divide, DIVIDE)
PRIMITIV_DEFINE_BINARY(pow, POW)

template <NodeOrTensor Var>
Var positive(const Var &x) {
  return unary(
      "positive", x, KEEP_NONE, [](const Tensor &v) { return v; }, [](Backward &b) { return b.gy(); }, {},
      Promotion::REARRANGED);
}
PRIMITIV_FOR_BOTH(positive)

PRIMITIV_DEFINE_UNARY(negative, NEGATE, KEEP_NONE)
PRIMITIV_DEFINE_UNARY(abs, ABS, KEEP_X)
PRIMITIV_DEFINE_UNARY(sqrt, SQRT, KEEP_Y)
PRIMITIV_DEFINE_UNARY(exp, EXP, KEEP_Y)
PRIMITIV_DEFINE_UNARY(log, LOG, KEEP_X)
PRIMITIV_DEFINE_UNARY(tanh, TANH, KEEP_Y)
PRIMITIV_DEFINE_UNARY(sin, SIN, KEEP_X)
PRIMITIV_DEFINE_UNARY(cos, COS, KEEP_X)
PRIMITIV_DEFINE_UNARY(tan, TAN, KEEP_Y)
PRIMITIV_DEFINE_UNARY(sigmoid, SIGMOID, KEEP_Y)
PRIMITIV_DEFINE_UNARY(softplus, SOFTPLUS, KEEP_X)
PRIMITIV_DEFINE_UNARY(relu, RELU, KEEP_Y)

template <NodeOrTensor Var>
Var stop_gradient(const Var &x) {
  return apply<Var>(
      {"stop_gradient", x.shape(), NO_GRADIENT, {Promotion::REARRANGED}, by_sample()}, {&x},
      [](Forward &f) { return StateSnapshot::hold(f.x(0)); }, no_backward);
}
PRIMITIV_FOR_BOTH(stop_gradient)

template <NodeOrTensor Var>
Var pown(const Var &x, std::int32_t k) {
  return unary(
      "pown", x, KEEP_X, [k](const Tensor &v) { return integer_power(v, k); },
      [k](Backward &b) { return integer_power_gradient(b.x(0), k, b.gy()); }, by_sample(k));
}
PRIMITIV_FOR_BOTH(pown, std::int32_t)

template <NodeOrTensor Var>
Var prelu(const Var &x, float a) {
  if (a == 0) return relu(x);
  return unary(
      "prelu", x, KEEP_X, [a](const Tensor &v) { return map(Op::LEAK, v, a); },
      [a](Backward &b) { return where_positive(b.x(0), b.gy(), a * b.gy()); }, by_sample(a));
}
PRIMITIV_FOR_BOTH(prelu, float)

template <NodeOrTensor Var>
Var lrelu(const Var &x) {
  return prelu(x, 0.01f);
}
PRIMITIV_FOR_BOTH(lrelu)

template <NodeOrTensor Var>
Var elu(const Var &x, float a) {
  return unary(
      "elu", x, KEEP_X, [a](const Tensor &v) { return elu_value(v, a); },
      [a](Backward &b) { return elu_gradient(b.x(0), a, b.gy()); }, by_sample(a));
}
PRIMITIV_FOR_BOTH(elu, float)

template <NodeOrTensor Var>
Var selu(const Var &x, float a, float s) {
  return in_float32("selu", x, [=](const Var &wide) { return s * elu(wide, a); });
}
PRIMITIV_FOR_BOTH(selu, float, float)

template <NodeOrTensor Var>
Var copy(const Var &x, Device *device) {
  Device *from = &x.device(), *to = &Device::get_reference_or_default(device);
  return apply<Var>(
      {.name = "copy", .shape = x.shape(), .types = {Promotion::REARRANGED}, .device = to}, {&x},
      [to](Forward &f) { return to->copy_tensor(f.x(0)); },
      [from](Backward &b) { b.gx(0).add(from->copy_tensor(b.gy())); });
}
PRIMITIV_FOR_BOTH(copy, Device *)

template <NodeOrTensor Var>
Var dropout(const Var &x, float rate, bool enabled) {
  const Shape shape = x.shape();
  if (!enabled) return x;
  PRIMITIV_REQUIRE(rate >= 0 && rate <= 1, "dropout: the rate must be in [0, 1], got {}", rate);
  const auto forward = [batch = shape.batch(), kept = 1 - rate](Forward &f) {
    const Tensor mask = kept > 0 ? ops::select(map(Op::LESS_EQUAL, draw_like(f.x(0), batch), kept), 1 / kept, 0.0f)
                                 : ops::constant(f.x(0).device(), f.x(0).shape(), 0);
    f.save(is_narrow(f.type) ? ops::cast(map(Op::NOT_EQUAL, mask, 0.f), Type::U8) : mask);
    return weigh(mask, f.x(0));
  };
  const auto backward = [kept = 1 - rate](Backward &b) {
    const Tensor &saved = b.saved[0];
    b.gx(0).add(weigh(ops::type_of(saved) == Type::U8 ? ops::select(saved, 1 / kept, 0.f) : saved, b.gy()));
  };
  Batching batching = by_sample(rate);
  batching.draws = 1 - rate > 0;
  return apply<Var>({.name = "dropout", .shape = shape, .batching = batching}, {&x}, forward, backward);
}
PRIMITIV_FOR_BOTH(dropout, float, bool)

}  // namespace primitiv::functions
