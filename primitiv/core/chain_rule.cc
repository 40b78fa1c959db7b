#include "primitiv/core/chain_rule.h"

#include <numbers>

namespace primitiv::ops {
namespace {

Tensor negated(const Tensor &x) { return map(Op::NEGATE, x); }

Tensor of_unary(Op op, const Tensor &x, const Tensor &y, const Tensor &gy) {
  switch (op) {
    case Op::COPY:
    case Op::ROUND_BF16:
    case Op::ROUND_F16: return gy;
    case Op::NEGATE: return negated(gy);
    case Op::ABS: return mul(gy, map(Op::SIGN, x));
    case Op::SQRT: return div(mul(0.5f, gy), y);
    case Op::RSQRT: return mul(gy, mul(mul(mul(-0.5f, y), y), y));
    case Op::EXP: return mul(gy, y);
    case Op::EXPM1: return mul(gy, map(Op::EXP, x));
    case Op::LOG: return div(gy, x);
    case Op::LOG1P: return div(gy, add(1.f, x));
    case Op::SIN: return mul(gy, map(Op::COS, x));
    case Op::COS: return mul(negated(gy), map(Op::SIN, x));
    case Op::TAN: return mul(gy, add(1.f, mul(y, y)));
    case Op::TANH: return map(Op::TANH_BACK, gy, y);
    case Op::ERF: return mul(gy, mul(2 * std::numbers::inv_sqrtpi_v<float>, map(Op::EXP, negated(mul(x, x)))));
    case Op::SIGMOID: return map(Op::SIGMOID_BACK, gy, y);
    case Op::SOFTPLUS: return mul(gy, map(Op::SIGMOID, x));
    case Op::RELU: return map(Op::GATE, y, gy);
    default: return {};
  }
}

// WEIGH keeps the gradients finite at a = 0.
Tensor of_power(u32 side, const MapValues &v) {
  const auto tensor = [&](Argument x) {
    return x.tensor != nullptr ? *x.tensor : constant(v.y.device(), {}, x.number);
  };
  return mul(v.gy, side == 0 ? map(Op::WEIGH, v.b, map(Op::POW, v.a, sub(tensor(v.b), 1.f)))
                             : map(Op::WEIGH, v.y, map(Op::LOG, tensor(v.a))));
}

Tensor of_extreme(u32 side, const MapValues &v) {
  const Tensor share = mul(v.gy, select(map(Op::EQUAL, v.a, v.b), 0.5f, 1.f));
  return select(map(Op::ATTAINS, side == 0 ? v.a : v.b, v.y), share, 0.f);
}

}  // namespace

Tensor chain_rule(Op op, u32 side, const MapValues &values) {
  const auto &[y, gy, a, b, c] = values;
  switch (op) {
    case Op::ADD: return gy;
    case Op::SUBTRACT: return side == 0 ? gy : negated(gy);
    case Op::MULTIPLY: return mul(gy, side == 0 ? b : a);
    case Op::DIVIDE: return div(side == 0 ? gy : mul(negated(gy), y), b);
    case Op::POW: return of_power(side, values);
    case Op::MAX:
    case Op::MIN: return of_extreme(side, values);
    case Op::WEIGH: return side == 0 ? map(Op::WEIGH, gy, b) : map(Op::WEIGH, a, gy);
    case Op::GATE: return side == 0 ? Tensor() : map(Op::GATE, a, gy);
    case Op::LEAK: return select(map(Op::LESS, 0.f, a), side == 0 ? Argument(gy) : 0.f, mul(side == 0 ? b : a, gy));
    case Op::TANH_BACK: return side == 0 ? map(op, gy, b) : mul(mul(mul(gy, a), b), -2.f);
    case Op::SIGMOID_BACK: return side == 0 ? map(op, gy, b) : mul(mul(gy, a), sub(1.f, mul(2.f, b)));
    case Op::SELECT: return side == 0 ? Tensor() : side == 1 ? map(op, a, gy, 0.f) : map(op, a, 0.f, gy);
    default: return info(op).arity == 1 ? of_unary(op, *a.tensor, y, gy) : Tensor();
  }
}

}  // namespace primitiv::ops
