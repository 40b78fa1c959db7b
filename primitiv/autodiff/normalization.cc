#include "primitiv/autodiff/normalization.h"

#include <algorithm>

#include "primitiv/autodiff/trace.h"
#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/conv/channel_rows.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;
using ops::ChannelRows;

struct Moments {
  Tensor mean, variance;
};

float inverse(u32 count) { return 1 / static_cast<float>(count); }

Tensor inverse_deviation(const Tensor &variance, float eps) { return ops::map(Op::RSQRT, variance + eps); }

/// Only rounding makes a variance negative, so this passes every gradient. A variance of 0 has a second derivative.
Tensor at_least_zero(const Tensor &variance) {
  return with_gradient(
      variance, [&] { return ops::map(Op::RELU, variance); }, [](const Tensor &, const Tensor &gy) { return gy; });
}

/// The moments of `x`, by the averaging that `mean` does. If the elements of `x` are themselves means of equal parts,
/// `variances` has those of the parts.
///
/// The deviations are taken from a first estimate of the mean. Their own mean then corrects both results, so equal
/// numbers have themselves as their mean. One element may be given as that `estimate`, which saves a pass and for n
/// numbers at worst magnifies rounding n times.
template <typename Mean>
Moments moments_of(const Tensor &x, const Mean &mean, const Tensor &variances = {}, const Tensor &estimate = {}) {
  const Tensor rough = estimate.valid() ? estimate : mean(x), deviation = x - rough, squares = deviation * deviation;
  const Tensor excess = mean(deviation), mean_square = mean(variances.valid() ? variances + squares : squares);
  return {rough + excess, at_least_zero(mean_square - excess * excess)};
}

/// Takes the mean over the dims that the gain has.
auto mean_over_dims_of(const Tensor &gain) {
  const Shape row = gain.shape();
  return [last = std::max(row.depth(), 1U) - 1, weight = inverse(row.volume())](const Tensor &x) {
    return ops::reduce(Op::ADD, x, 0, last) * weight;
  };
}

/// Between {channels} and the {1, channels} that broadcasts against ChannelRows.
Tensor as_row(const Tensor &v) { return ops::reshape(v, {1, v.shape().size()}); }
Tensor as_column(const Tensor &v) { return ops::reshape(v, {v.shape().size()}); }

}  // namespace

Tensor LayerNorm::forward(Forward &f) const {
  const Tensor &x = f.x(0);
  const auto mean = mean_over_dims_of(f.x(1));
  const Moments moments = centred ? moments_of(x, mean) : Moments{{}, mean(x * x)};
  const Tensor scale = inverse_deviation(moments.variance, eps), deviation = centred ? x - moments.mean : x;
  f.save(scale);
  if (centred) f.save(moments.mean);
  const Tensor y = deviation * scale * f.x(1);
  return f.arguments.size() == 3 ? y + f.x(2) : y;
}

void LayerNorm::backward(Backward &b) const {
  const auto mean = mean_over_dims_of(b.x(1));
  const Tensor &scale = b.saved[0];
  // Each use records it anew, so that neither the sums over rows nor those over columns have to store it.
  const auto normalized = [&] { return (centred ? b.x(0) - b.saved[1] : b.x(0)) * scale; };
  if (b.wants(0)) {
    const Tensor z = normalized(), g = b.gy() * b.x(1);
    b.gx(0).add(((centred ? g - mean(g) : g) - z * mean(g * z)) * scale);
  }
  if (b.wants(1)) b.gx(1).add(b.gy() * normalized());
  if (b.gradients.size() == 3 && b.wants(2)) b.gx(2).add(b.gy());
}

// Each row of a channel is reduced in one kernel, and then the rows' results are combined over the batch.
void BatchMoments::forward(Forward &f, std::span<Tensor> results) const {
  const ChannelRows rows(f.x(0), dim);
  const auto over_row = [&](const Tensor &v) { return rows.sum_each(v) * inverse(rows.length()); };
  const auto over_batch = [&](const Tensor &v) { return ops::sum(v, BATCH) * inverse(rows.shape().batch()); };
  Moments moments{rows.of(f.x(0)), {}};
  if (rows.length() > 1) moments = moments_of(moments.mean, over_row, {}, rows.firsts(moments.mean));
  moments = moments_of(moments.mean, over_batch, moments.variance);
  results[0] = as_column(moments.mean);
  results[1] = as_column(moments.variance);
}

void BatchMoments::backward(Backward &b) const {
  const ChannelRows rows(b.x(0), dim);
  const float weight = inverse(rows.length()) * inverse(rows.shape().batch());
  const auto add = [&](const Tensor &g) { b.gx(0).add(rows.restore(ops::expand(g, rows.shape()))); };
  if (b.gy(0).valid()) add(as_row(b.gy(0) * weight));
  if (b.gy(1).valid()) add((rows.of(b.x(0)) - as_row(b.y(0))) * as_row(b.gy(1) * (2 * weight)));
}

Tensor BatchNorm::forward(Forward &f) const {
  const ChannelRows rows(f.x(X), dim);
  const Tensor factor = inverse_deviation(f.x(VARIANCE), eps) * f.x(GAIN);
  return rows.restore((rows.of(f.x(X)) - as_row(f.x(MEAN))) * as_row(factor) + as_row(f.x(BIAS)));
}

void BatchNorm::backward(Backward &b) const {
  const ChannelRows rows(b.x(X), dim);
  const Tensor g = rows.of(b.gy()), row_sums = rows.sum_each(g);
  const Tensor row_products = rows.sum_each(g * (rows.of(b.x(X)) - as_row(b.x(MEAN))));
  const Tensor sums = as_column(ops::sum(row_sums, BATCH)), products = as_column(ops::sum(row_products, BATCH));
  const Tensor scale = inverse_deviation(b.x(VARIANCE), eps), factor = scale * b.x(GAIN);
  if (b.wants(GAIN)) b.gx(GAIN).add(products * scale);
  if (b.wants(BIAS)) b.gx(BIAS).add(sums);
  if (b.wants(MEAN)) b.gx(MEAN).add(-(sums * factor));
  if (b.wants(VARIANCE)) b.gx(VARIANCE).add(-0.5f * products * factor * scale * scale);
  if (b.wants(X)) b.gx(X).add(rows.restore(g * as_row(factor)));
}

}  // namespace primitiv::autodiff
