#include "primitiv/autodiff/random.h"

#include <limits>

#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/checks.h"
#include "primitiv/tensor/ops/fused_kernels.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;
using ops::map;

constexpr float INFINITE = std::numeric_limits<float>::infinity();

/// Uniform numbers in x's shape, with one draw for each `batch` samples.
Tensor uniform_like(const Tensor &x, u32 batch) {
  if (x.shape().batch() == batch) return ops::uniform(x.device(), x.shape());
  TensorList draws(x.shape().batch() / batch);
  for (Tensor &draw : draws) draw = ops::uniform(x.device(), x.shape().resize_batch(batch));
  return ops::concat(draws, BATCH);
}

/// `x` is [inner, length, outer] with a maximum of 0 in each row. An element becomes -infinity if the `weights` of the
/// larger ones add up to `limit`. The threshold for that is searched without sorting, and each round of the search
/// narrows it down PROBES times.
Tensor keep_largest(const Tensor &x, ops::Argument weights, ops::Argument limit) {
  constexpr u32 PROBES = 32, ROUNDS = 5;
  constexpr float RANGE = 128;  // No smaller logit has a probability in float32.
  const Tensor steps = map(Op::FROM_INDEX, ops::positions(x.device(), {1, 1, 1, PROBES}, 3));
  Tensor threshold = ops::constant(x.device(), {}, -RANGE);
  float step = RANGE;
  for (u32 round = 0; round < ROUNDS; ++round) {
    step /= PROBES;
    const Tensor probes = threshold + steps * step;
    const Tensor above = ops::sum(ops::select(less(probes, x), weights, 0.f), 1);
    threshold = ops::reduce(Op::MAX, ops::select(less_equal(limit, above), probes, threshold), 3);
  }
  return ops::select(less_equal(x, threshold), -INFINITE, x);
}

/// As `keep_largest`, with a weight of 1 for each element.
Tensor keep_top_k(const Tensor &x, u32 k) {
  const plan::Sorting sorting{x.shape()[1], x.shape().size() / x.shape()[1], k, 1};
  if (!ops::has_fused_kernel(x.device(), sorting)) return keep_largest(x, 1.f, static_cast<float>(k));
  const Tensor least_kept = ops::gather(x, ops::slice(ops::order(x, 1, k, true), 1, k - 1, k), 1);
  return ops::select(less(x, least_kept), -INFINITE, x);
}

/// The logits after the temperature, top-k and top-p.
Tensor filtered(const Tensor &logits, const Categorical &options) {
  if (options.temperature == 1 && options.top_k == 0 && options.top_p == 1) return logits;
  const Shape shape = logits.shape();
  const u32 dim = options.dim;
  const Tensor rows =
      ops::reshape(logits, {shape.lower_volume(dim), shape[dim], shape.size() / shape.lower_volume(dim + 1)});
  Tensor x = (rows - ops::reduce(Op::MAX, rows, 1)) / options.temperature;
  if (options.top_k > 0 && options.top_k < shape[dim]) x = keep_top_k(x, options.top_k);
  if (options.top_p < 1) {
    const Tensor powers = exp(x);
    x = keep_largest(x, powers, ops::sum(powers, 1) * options.top_p);
  }
  return ops::reshape(x, shape);
}

}  // namespace

Tensor Dropout::forward(Forward &f) const {
  const float kept = 1 - rate;
  const Tensor &x = f.x(0);
  const Tensor factors = kept > 0 ? ops::select(less_equal(uniform_like(x, batch), kept), 1 / kept, 0.f)
                                  : ops::constant(x.device(), x.shape(), 0);
  // Beside 16-bit values, a mask of bytes takes the place of the factors.
  f.save(is_narrow(f.type) ? ops::cast(map(Op::NOT_EQUAL, factors, 0.f), Type::U8) : factors);
  return mul_no_nan(factors, x);
}

void Dropout::backward(Backward &b) const {
  const Tensor &saved = b.saved[0];
  const Tensor factors = ops::type_of(saved) == Type::U8 ? ops::select(saved, 1 / (1 - rate), 0.f) : saved;
  b.gx(0).add(mul_no_nan(factors, b.gy()));
}

// The Gumbel-max trick: the index of the largest logit after noise. A draw of exactly 1 would give infinite noise.
Tensor Categorical::forward(Forward &f) const {
  const Tensor &logits = f.x(0);
  Tensor scores = logits;
  if (temperature > 0) {
    scores = filtered(logits, *this);
    scores = scores - log(-log(ops::uniform(logits.device(), logits.shape()) * (1 - 0x1p-24f)));
  }
  const Tensor best = ops::first_index_of(scores, ops::reduce(Op::MAX, scores, dim), dim);

  const Tensor largest = ops::reduce(Op::MAX, logits, dim), is_bad = 1 - less(abs(largest), INFINITE);
  ops::fail_where(is_bad, largest, f.name, "the logits must hold no NaN and have a finite maximum, got {value}");
  return ops::with_index_bound(ops::cast(ops::select(is_bad, INFINITE, best), Type::U32), logits.shape()[dim]);
}

}  // namespace primitiv::autodiff
