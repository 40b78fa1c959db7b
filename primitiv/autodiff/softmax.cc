#include "primitiv/autodiff/softmax.h"

#include <limits>

#include "primitiv/autodiff/trace.h"
#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/checks.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;
using ops::map;

/// The gradient of a probability of 0 does not count, even if it is infinite, as it is in an entropy.
Tensor softmax_gradient(const Tensor &y, const Tensor &gy, u32 dim) {
  const Tensor expected = ops::sum(map(Op::MUL_NO_NAN_BOTH, gy, y), dim);
  return map(Op::MUL_NO_NAN_BOTH, gy - expected, y);
}

/// The two numbers for each row from which softmax follows: logsumexp is shift + log(total). The rules multiply with
/// `mul_no_nan`, so that a row which the loss ignores gets zeros even if it has no softmax, as a row of -infinity has
/// none.
struct Normalizer {
  /// Computes the shift and the total of argument 0, the logits, and saves them for the backward function.
  static Normalizer of(Forward &f, u32 dim) {
    const Tensor largest = ops::reduce(Op::MAX, f.x(0), dim);
    const Tensor shift = ops::select(equal(abs(largest), std::numeric_limits<float>::infinity()), 0.f, largest);
    const Tensor total = ops::sum(exp(f.x(0) - shift), dim);
    f.save(shift);
    f.save(total);
    return {shift, total, dim};
  }
  static Normalizer of(const Backward &b, u32 dim) { return {b.saved[0], b.saved[1], dim}; }

  Tensor softmax(const Tensor &x) const {
    return with_gradient(
        x, [&] { return exp(x - shift) * (1 / total); },
        [along = dim](const Tensor &y, const Tensor &gy) { return softmax_gradient(y, gy, along); });
  }
  Tensor log_softmax(const Tensor &x) const { return x - shift - log(total); }

  Tensor shift, total;
  u32 dim;
};

/// -log_softmax of argument 0 at the index codes.
Tensor loss_at(Forward &f, const Tensor &labels, u32 dim) {
  const Normalizer rows = Normalizer::of(f, dim);
  // A sum picks the logit, since unlike a gather it joins the row's kernel.
  const Tensor logit = ops::sum(ops::select(ops::one_hot(f.x(0).shape(), labels, dim), f.x(0), 0.f), dim);
  return log(rows.total) - (logit - rows.shift);
}

void loss_at_backward(Backward &b, const Tensor &gy, const Tensor &labels, u32 dim) {
  const Tensor softmax = Normalizer::of(b, dim).softmax(b.x(0));
  b.gx(0).add(mul_no_nan(gy, softmax - ops::one_hot(softmax.shape(), labels, dim)));
}

}  // namespace

Tensor Softmax::forward(Forward &f) const { return Normalizer::of(f, dim).softmax(f.x(0)); }

void Softmax::backward(Backward &b) const { b.gx(0).add(softmax_gradient(b.y(), b.gy(), dim)); }

Tensor LogSoftmax::forward(Forward &f) const { return Normalizer::of(f, dim).log_softmax(f.x(0)); }

void LogSoftmax::backward(Backward &b) const { b.gx(0).add(b.gy() - mul_no_nan(ops::sum(b.gy(), dim), exp(b.y()))); }

Tensor LogSumExp::forward(Forward &f) const {
  const Normalizer rows = Normalizer::of(f, dim);
  return rows.shift + log(rows.total);
}

void LogSumExp::backward(Backward &b) const { b.gx(0).add(mul_no_nan(b.gy(), Normalizer::of(b, dim).softmax(b.x(0)))); }

Tensor CrossEntropyWithTargets::forward(Forward &f) const {
  return ops::sum(mul_no_nan(f.x(1), -Normalizer::of(f, dim).log_softmax(f.x(0))), dim);
}

void CrossEntropyWithTargets::backward(Backward &b) const {
  const Normalizer rows = Normalizer::of(b, dim);
  const Tensor &logits = b.x(0), &targets = b.x(1);
  if (b.wants(0)) b.gx(0).add(mul_no_nan(b.gy(), mul_no_nan(ops::sum(targets, dim), rows.softmax(logits)) - targets));
  if (b.wants(1)) b.gx(1).add(mul_no_nan(b.gy(), -rows.log_softmax(logits)));
}

// A bad label is reported once. It must not pass for a good one after that, in the loss or in an update.
Tensor CrossEntropyWithLabels::forward(Forward &f) const {
  const u32 classes = f.x(0).shape()[dim];
  const Tensor labels = ops::checked_index_codes(f.name, f.x(1), classes);
  return ops::select(ops::is_below(labels, classes), loss_at(f, labels, dim), std::numeric_limits<float>::quiet_NaN());
}

void CrossEntropyWithLabels::backward(Backward &b) const {
  if (!b.wants(0)) return;
  const Tensor gy = ops::select(ops::is_below(b.x(1), b.x(0).shape()[dim]), b.gy(), 0.f);
  loss_at_backward(b, gy, b.x(1), dim);
}

Tensor CrossEntropyWithIds::forward(Forward &f) const {
  const Tensor codes = labels.codes(f.device(), f.ids);
  Tensor loss = loss_at(f, codes, dim);
  f.save(codes);
  return loss;
}

void CrossEntropyWithIds::backward(Backward &b) const { loss_at_backward(b, b.gy(), b.saved.back(), dim); }

}  // namespace primitiv::autodiff
