#include "primitiv/autodiff/elementwise.h"

#include <algorithm>

#include "primitiv/autodiff/trace.h"
#include "primitiv/tensor/device.h"
#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/checks.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;
using ops::Argument;
using ops::map;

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
  return with_gradient(
      x, [&] { return power_by_squaring(x, k); },
      [x, k](const Tensor &, const Tensor &gy) { return integer_power_gradient(x, k, gy); });
}

Tensor integer_power_gradient(const Tensor &x, std::int64_t k, const Tensor &gy) {
  if (k == 0) return ops::constant(x.device(), x.shape(), 0);
  return times_slope(gy, static_cast<float>(k) * integer_power(x, k - 1));
}

Tensor clamped(const Tensor &x, Clamp bounds) { return map(Op::MIN, map(Op::MAX, x, bounds.lower), bounds.upper); }

Tensor clamp_gradient(const Tensor &x, Clamp bounds, const Tensor &gy) {
  return ops::select(equal(clamped(x, bounds), x), gy, 0.f);
}

Tensor keep_triangle(const Tensor &x, u32 dim, std::int64_t margin) {
  const Shape shape = x.shape();
  // Index codes compare but do not subtract, so the margin shifts one side's positions.
  const auto shifted = [&](u32 along, std::int64_t by) {
    const auto first = static_cast<u32>(std::clamp<std::int64_t>(by, 0, shape[1 - along]));
    const Tensor line = ops::positions(x.device(), Shape().resize_dim(along, first + shape[along]), along);
    return ops::expand(ops::slice(line, along, first, first + shape[along]), shape);
  };
  return ops::select(less_equal(shifted(dim, -margin), shifted(1 - dim, margin)), x, 0.f);
}

}  // namespace

Tensor Map::forward(Forward &f) const {
  if (f.arguments.size() == 1) return map(op, f.x(0));
  return f.arguments.size() == 2 ? map(op, f.x(0), f.x(1)) : map(op, f.x(0), f.x(1), f.x(2));
}

void Map::backward(Backward &b) const {
  const std::size_t count = b.arguments.size();
  const auto operand = [&](std::size_t i) { return i < count ? Argument(b.x(i)) : Argument(0.f); };
  const MapValues values{b.y(), b.gy(), operand(0), operand(1), operand(2)};
  for (u32 side = 0; side < count; ++side) {
    if (!b.wants(side)) continue;
    if (Tensor gradient = chain_rule(op, side, values); gradient.valid()) b.gx(side).add(std::move(gradient));
  }
}

Traits MapWithNumber::traits() const {
  const RuleNeeds needs = needs_of(op);
  const int keep = (needs.keep & KEEP_Y) | ((needs.keep & KEEP_X) != 0 ? KEEP_X : KEEP_NONE);
  return {.keep = static_cast<std::uint8_t>(keep),
          .batching = Batching::BY_SAMPLE,
          .is_differentiable = needs.is_differentiable};
}

Tensor MapWithNumber::forward(Forward &f) const {
  return side == 0 ? map(op, f.x(0), number) : map(op, number, f.x(0));
}

void MapWithNumber::backward(Backward &b) const {
  const Argument x(b.x(0)), k(number);
  b.gx(0).add(chain_rule(op, side, {b.y(), b.gy(), side == 0 ? x : k, side == 0 ? k : x}));
}

Tensor AddAll::forward(Forward &f) {
  Tensor sum = f.x(0);
  for (const Tensor *term : f.arguments.subspan(1)) sum = sum + *term;
  return sum;
}

void AddAll::backward(Backward &b) {
  for (std::size_t i = 0; i < b.gradients.size(); ++i) {
    if (b.wants(i)) b.gx(i).add(b.gy());
  }
}

Tensor StopGradient::forward(Forward &f) {
  if (detail::context.observer != nullptr) return detail::context.observer->stopped(f.x(0));
  return ops::is_tracing() ? map(Op::STOP_GRADIENT, f.x(0)) : f.x(0);
}

Tensor IntegerPower::forward(Forward &f) const { return integer_power(f.x(0), exponent); }

void IntegerPower::backward(Backward &b) const { b.gx(0).add(integer_power_gradient(b.x(0), exponent, b.gy())); }

Tensor Clamp::forward(Forward &f) const {
  const Tensor &x = f.x(0);
  return with_gradient(
      x, [&] { return clamped(x, *this); },
      [x, bounds = *this](const Tensor &, const Tensor &gy) { return clamp_gradient(x, bounds, gy); });
}

void Clamp::backward(Backward &b) const { b.gx(0).add(clamp_gradient(b.x(0), *this, b.gy())); }

Tensor Triangle::forward(Forward &f) const { return keep_triangle(f.x(0), dim, margin); }

void Triangle::backward(Backward &b) const { b.gx(0).add(keep_triangle(b.gy(), dim, margin)); }

Tensor Cast::forward(Forward &f) const {
  const Tensor &x = f.x(0);
  const bool is_from_ids = ops::type_of(x) == Type::U32;
  if (is_from_ids == (to == Type::U32)) return ops::cast(x, to);
  if (is_from_ids) return ops::cast(map(Op::FROM_INDEX, x), to);
  return ops::with_index_bound(ops::cast(map(Op::TO_INDEX, x), to), ops::index_bound(x));
}

Tensor CopyToDevice::forward(Forward &f) const { return device->copy_tensor(f.x(0)); }

void CopyToDevice::backward(Backward &b) { b.gx(0).add(b.gx(0).device().copy_tensor(b.gy())); }

}  // namespace primitiv::autodiff
