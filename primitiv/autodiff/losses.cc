#include "primitiv/autodiff/losses.h"

#include <algorithm>

#include "primitiv/autodiff/chain_rule.h"
#include "primitiv/autodiff/trace.h"
#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/checks.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;
using ops::map;
using Kind = MeanLoss::Kind;

/// The error, clamped to within `delta` of 0. Exactly at that distance its own slope is 0, as in PyTorch.
Tensor huber_slope(const Tensor &error, float delta) {
  return with_gradient(
      error, [&] { return map(Op::MIN, map(Op::MAX, error, -delta), delta); },
      [error, delta](const Tensor &, const Tensor &gy) { return ops::select(less(abs(error), delta), gy, 0.f); });
}

Tensor terms_of(const MeanLoss &loss, const Tensor &x, const Tensor &target) {
  if (loss.kind == Kind::SIGMOID_CROSS_ENTROPY) {
    // softplus(x) and softplus(-x) share their costly part.
    const Tensor tail = map(Op::LOG1P, exp(-abs(x)));
    const auto softplus = [&](const Tensor &z) {
      return with_gradient(
          z, [&] { return map(Op::RELU, z) + tail; },
          [z](const Tensor &y, const Tensor &gy) {
            return chain_rule(Op::SOFTPLUS, 0, {y, gy, z});
          });
    };
    return mul_no_nan(target, softplus(-x)) + mul_no_nan(1 - target, softplus(x));
  }
  const Tensor error = x - target;
  if (loss.kind == Kind::SQUARED_ERROR) return error * error;
  const Tensor slope = huber_slope(error, loss.delta);
  return slope * (error - 0.5f * slope);
}

/// The derivative of each term by `x`, or on side 1 by the target.
Tensor slopes_of(const MeanLoss &loss, u32 side, const Tensor &x, const Tensor &target) {
  if (loss.kind == Kind::SIGMOID_CROSS_ENTROPY) return side == 0 ? sigmoid(x) - target : -x;
  if (loss.kind == Kind::SQUARED_ERROR) return (x - target) * (side == 0 ? 2.f : -2.f);
  return huber_slope(side == 0 ? x - target : target - x, loss.delta);
}

float weight_of_term(const MeanLoss &loss, const Tensor &x) {
  return 1 / static_cast<float>(x.shape().volume() * loss.batch);
}

float weight_of_term(const MeanOfCounted &mean) {
  const auto counted = std::ranges::count(mean.counts, 1.f);
  return counted > 0 ? 1 / static_cast<float>(counted) : 0;
}

}  // namespace

// With a batch of 1, the arguments may be those of several such losses, which stay apart.
Tensor MeanLoss::forward(Forward &f) const {
  const Tensor terms = terms_of(*this, f.x(0), f.x(1));
  return ops::reduce(Op::ADD, terms, 0, batch == 1 ? BATCH - 1 : BATCH) * weight_of_term(*this, f.x(0));
}

void MeanLoss::backward(Backward &b) const {
  const Shape shape = ops::broadcast_shape(b.x(0).shape(), b.x(1).shape());
  for (const u32 side : {0, 1}) {
    if (!b.wants(side)) continue;
    b.gx(side).add(ops::expand(slopes_of(*this, side, b.x(0), b.x(1)), shape) *
                   (b.gy() * weight_of_term(*this, b.x(0))));
  }
}

Tensor MeanOfCounted::forward(Forward &f) const {
  const Tensor is_counted = ops::upload(f.device(), f.x(0).shape(), counts.data());
  f.save(is_counted);
  return ops::reduce(Op::ADD, ops::select(is_counted, f.x(0), 0.f), 0, BATCH) * weight_of_term(*this);
}

void MeanOfCounted::backward(Backward &b) const {
  b.gx(0).add(ops::select(b.saved[0], b.gy() * weight_of_term(*this), 0.f));
}

Tensor CheckLabels::forward(Forward &f) const {
  const Tensor &labels = f.x(0);
  if (ops::index_bound(labels) <= classes) return labels;
  const Tensor is_class = ops::is_below(labels, classes);
  const Tensor is_bad = ignored < plan::INDEX_LIMIT
                            ? ops::select(is_class, 0.f, map(Op::NOT_EQUAL, labels, plan::encode_index(ignored)))
                            : 1 - is_class;
  ops::fail_where(is_bad, map(Op::FROM_INDEX, labels), f.name, "labels must be below {limit}, got {value}", classes);
  return ops::with_index_bound(ops::cast(ops::select(is_class, labels, plan::encode_index(0)), Type::U32), classes);
}

}  // namespace primitiv::autodiff
