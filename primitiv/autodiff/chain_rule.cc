// Under a trace, the rules compute higher derivatives. Those also pass through the branches that a backward function
// did not take, with a gradient of 0 and slopes that may have overflowed. So there a gradient of 0 stays 0, whatever it
// is multiplied or divided by. An infinite gradient times a slope of 0 is still NaN, since its limit may be anything.
#include "primitiv/autodiff/chain_rule.h"

#include <numbers>

#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::autodiff {
namespace {

using namespace ops;

Tensor negated(const Tensor &x) { return map(Op::NEGATE, x); }

Tensor over(const Tensor &gradient, Argument divisor) {
  return map(is_tracing() ? Op::XDIVY : Op::DIVIDE, gradient, divisor);
}

/// For a slope that falls exponentially. Once it is 0, it outweighs a gradient that has overflowed.
Tensor times_decaying(const Tensor &gradient, const Tensor &slope) {
  return map(is_tracing() ? Op::MUL_NO_NAN_BOTH : Op::MULTIPLY, gradient, slope);
}

/// `backward` is TANH_BACKWARD or SIGMOID_BACKWARD, which compute a decaying slope from the result `y` and multiply by
/// it.
Tensor times_decaying(Op backward, const Tensor &gradient, Argument y) {
  return is_tracing() ? times_decaying(gradient, map(backward, 1.f, y)) : map(backward, gradient, y);
}

Tensor of_unary(Op op, const Tensor &x, const Tensor &y, const Tensor &gy) {
  constexpr float ERF_FACTOR = 2 * std::numbers::inv_sqrtpi_v<float>;
  switch (op) {
    case Op::COPY:
    case Op::ROUND_BF16:
    case Op::ROUND_F16: return gy;
    case Op::NEGATE: return negated(gy);
    case Op::ABS: return times_slope(gy, map(Op::SIGN, x));
    case Op::SQRT: return over(mul(0.5f, gy), y);
    case Op::RSQRT: return times_slope(gy, mul(mul(mul(-0.5f, y), y), y));
    case Op::EXP: return times_decaying(gy, y);
    case Op::EXPM1: return times_decaying(gy, map(Op::EXP, x));
    case Op::LOG: return over(gy, x);
    case Op::LOG1P: return over(gy, add(1.f, x));
    case Op::SIN: return times_slope(gy, map(Op::COS, x));
    case Op::COS: return times_slope(negated(gy), map(Op::SIN, x));
    case Op::TAN: return times_slope(gy, add(1.f, mul(y, y)));
    case Op::TANH: return times_decaying(Op::TANH_BACKWARD, gy, y);
    case Op::ERF: return times_decaying(gy, mul(ERF_FACTOR, map(Op::EXP, negated(mul(x, x)))));
    case Op::SIGMOID: return times_decaying(Op::SIGMOID_BACKWARD, gy, y);
    case Op::SOFTPLUS: return times_decaying(gy, map(Op::SIGMOID, x));
    case Op::RELU: return map(Op::RELU_BACKWARD, y, gy);
    default: return {};
  }
}

Tensor power_slope(u32 side, u32 logs, const Tensor &power, const Tensor &a, const Tensor &b);

/// a^b log(a)^logs, given the `power` a^b. It is differentiated as a whole, since at a = 0 one factor may be 0 and the
/// other infinite. At a = b = 0, where the power jumps, it is 0 as in PyTorch.
Tensor power_times_logs(u32 logs, const Tensor &power, const Tensor &a, const Tensor &b) {
  if (logs == 0) return power;
  const auto compute = [&] {
    const Tensor log = map(Op::LOG, a);
    Tensor product = select(a, power, select(b, power, 0.f));
    for (u32 i = 0; i < logs; ++i) product = map(Op::MUL_NO_NAN, product, log);
    return product;
  };
  if (!is_tracing()) return compute();
  const auto rule = [=](std::size_t side, const Tensor & /*y*/, const Tensor &gy) {
    return times_slope(gy, power_slope(side, logs, power, a, b));
  };
  return note_composed_call(traced::Composite{rule}, {a, b}, compute);
}

/// The derivative of `power_times_logs` by a, or on side 1 by b.
Tensor power_slope(u32 side, u32 logs, const Tensor &power, const Tensor &a, const Tensor &b) {
  if (side == 1) return power_times_logs(logs + 1, power, a, b);
  const Tensor exponent = sub(b, 1.f), lower = map(Op::POW, a, exponent);
  Tensor slope = map(Op::MUL_NO_NAN, b, power_times_logs(logs, lower, a, exponent));
  if (logs == 0) return slope;
  return add(slope, mul(static_cast<float>(logs), power_times_logs(logs - 1, lower, a, exponent)));
}

Tensor of_power(u32 side, const MapValues &v) {
  const auto tensor = [&](Argument x) {
    return x.tensor != nullptr ? *x.tensor : constant(v.y.device(), {}, x.number);
  };
  return times_slope(v.gy, power_slope(side, 0, v.y, tensor(v.a), tensor(v.b)));
}

Tensor of_extreme(u32 side, const MapValues &v) {
  const Tensor share = mul(v.gy, select(map(Op::EQUAL, v.a, v.b), 0.5f, 1.f));
  return select(map(Op::ATTAINS, side == 0 ? v.a : v.b, v.y), share, 0.f);
}

}  // namespace

RuleNeeds needs_of(Op op) {
  switch (op) {
    case Op::FLOOR:
    case Op::SIGN:
    case Op::EQUAL:
    case Op::NOT_EQUAL:
    case Op::LESS:
    case Op::LESS_EQUAL: return {KEEP_NONE, false};
    case Op::NEGATE:
    case Op::ADD:
    case Op::SUBTRACT: return {KEEP_NONE};
    case Op::SQRT:
    case Op::RSQRT:
    case Op::EXP:
    case Op::TAN:
    case Op::TANH:
    case Op::SIGMOID:
    case Op::RELU: return {KEEP_Y};
    case Op::DIVIDE: return {KEEP_X1 | KEEP_Y};
    case Op::POW:
    case Op::MAX:
    case Op::MIN: return {KEEP_X | KEEP_Y};
    case Op::SELECT: return {KEEP_X0};
    default: return {KEEP_X};
  }
}

Tensor times_slope(const Tensor &gradient, Argument slope) {
  return map(is_tracing() ? Op::MUL_NO_NAN : Op::MULTIPLY, gradient, slope);
}

Tensor chain_rule(Op op, u32 side, const MapValues &values) {
  const auto &[y, gy, a, b, c] = values;
  switch (op) {
    case Op::ADD: return gy;
    case Op::SUBTRACT: return side == 0 ? gy : negated(gy);
    case Op::MULTIPLY: return times_slope(gy, side == 0 ? b : a);
    case Op::DIVIDE: return over(side == 0 ? gy : times_slope(negated(gy), y), b);
    case Op::XDIVY: return over(side == 0 ? gy : map(Op::MUL_NO_NAN_BOTH, negated(gy), y), b);
    case Op::POW: return of_power(side, values);
    case Op::MAX:
    case Op::MIN: return of_extreme(side, values);
    case Op::MUL_NO_NAN: return side == 0 ? times_slope(gy, b) : map(Op::MUL_NO_NAN_BOTH, gy, a);
    case Op::MUL_NO_NAN_BOTH: return map(op, gy, side == 0 ? b : a);
    case Op::RELU_BACKWARD: return side == 0 ? Tensor() : map(Op::RELU_BACKWARD, a, gy);
    case Op::LEAKY_RELU:
      return select(map(Op::LESS, 0.f, a), side == 0 ? Argument(gy) : 0.f, mul(side == 0 ? b : a, gy));
    case Op::TANH_BACKWARD:
      return side == 0 ? times_decaying(op, gy, b) : mul(times_slope(times_slope(gy, a), b), -2.f);
    case Op::SIGMOID_BACKWARD:
      return side == 0 ? times_decaying(op, gy, b) : times_slope(times_slope(gy, a), sub(1.f, mul(2.f, b)));
    case Op::SELECT: return side == 0 ? Tensor() : side == 1 ? map(op, a, gy, 0.f) : map(op, a, 0.f, gy);
    default: return info(op).arity == 1 ? of_unary(op, *a.tensor, y, gy) : Tensor();
  }
}

}  // namespace primitiv::autodiff
