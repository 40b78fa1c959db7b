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

/// The moments of each row. A row of one element has no variance.
Moments moments_of_rows(const ChannelRows &rows, const Tensor &x) {
  const Tensor elements = rows.of(x);
  if (rows.length() == 1) return {elements, {}};
  const auto mean = [&](const Tensor &v) { return ChannelRows::sum_each(v) * inverse(rows.length()); };
  return moments_of(elements, mean, {}, rows.firsts(elements));
}

/// The sums of the gradient and of its product with the deviations, for each channel. Gradients follow from these two.
struct GradientSums {
  GradientSums(const ChannelRows &rows, const Tensor &g, const Tensor &deviations) {
    const Tensor row_sums = ChannelRows::sum_each(g), row_products = ChannelRows::sum_each(g * deviations);
    sums = rows.sum_chunks(row_sums);
    products = rows.sum_chunks(row_products);
  }

  Tensor sums, products;
};

/// Numbers {1, channels, 1, chunks} as {channels of a group, chunks, groups}.
Tensor in_groups(const Tensor &v, u32 groups) {
  const Shape shape = v.shape();
  return ops::swap_axes(ops::reshape(v, Shape({shape[1] / groups, groups, shape[3]}, shape.batch())), 1, 2);
}

Tensor sum_of_group(const Tensor &grouped) { return ops::reduce(Op::ADD, grouped, 0, 1); }

/// Each group's number for each of its channels, as {1, channels}.
Tensor for_channels(const Tensor &of_groups, u32 channels) {
  const Shape shape = of_groups.shape();
  const Tensor repeated = ops::expand(of_groups, shape.resize_dim(0, channels / shape[2]));
  return ops::reshape(repeated, Shape({1, channels}, shape.batch()));
}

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

// The elements are read once for the moments of their rows, and once more to be normalised. All between is small.
Tensor GroupNorm::forward(Forward &f) const {
  const ChannelRows rows(f.x(X), dim, true);
  const u32 channels = rows.shape()[1];
  const Moments parts = moments_of_rows(rows, f.x(X));
  const float weight = inverse(channels / groups * rows.chunks());
  const Moments moments = moments_of(
      in_groups(parts.mean, groups), [&](const Tensor &v) { return sum_of_group(v) * weight; },
      parts.variance.valid() ? in_groups(parts.variance, groups) : Tensor());
  const Tensor mean = for_channels(moments.mean, channels);
  const Tensor scale = for_channels(inverse_deviation(moments.variance, eps), channels);
  f.save(mean);
  f.save(scale);
  return rows.restore((rows.of(f.x(X)) - mean) * (scale * as_row(f.x(GAIN))) + as_row(f.x(BIAS)));
}

void GroupNorm::backward(Backward &b) const {
  const ChannelRows rows(b.x(X), dim, true);
  const u32 channels = rows.shape()[1];
  const Tensor &mean = b.saved[0], &scale = b.saved[1];
  const Tensor g = rows.of(b.gy());
  // Each use records it anew, so that it is never stored.
  const auto deviations = [&] { return rows.of(b.x(X)) - mean; };
  const auto [sums, products] = GradientSums(rows, g, deviations());
  if (b.wants(GAIN)) b.gx(GAIN).add(as_column(ops::sum(products * scale, BATCH)));
  if (b.wants(BIAS)) b.gx(BIAS).add(as_column(ops::sum(sums, BATCH)));
  if (!b.wants(X)) return;
  const Tensor factor = scale * as_row(b.x(GAIN));
  const u32 count = rows.shape().volume() / groups;
  const auto group_mean = [&](const Tensor &v) {
    return for_channels(sum_of_group(in_groups(v, groups)) / static_cast<float>(count), channels);
  };
  const Tensor offset = group_mean(sums * factor), slope = group_mean(products * factor * scale * scale);
  b.gx(X).add(rows.restore(g * factor - offset - deviations() * slope));
}

// Each row of a channel is reduced in one kernel, and then the rows' results are combined.
void BatchMoments::forward(Forward &f, std::span<Tensor> results) const {
  const ChannelRows rows(f.x(0), dim);
  const Moments parts = moments_of_rows(rows, f.x(0));
  const auto over_chunks = [&](const Tensor &v) { return rows.sum_chunks(v) * inverse(rows.chunks()); };
  const Moments moments = moments_of(parts.mean, over_chunks, parts.variance);
  results[0] = as_column(moments.mean);
  results[1] = as_column(moments.variance);
}

void BatchMoments::backward(Backward &b) const {
  const ChannelRows rows(b.x(0), dim);
  // A rounded reciprocal would keep the gradient of a bias before the normalisation from cancelling.
  const float count = static_cast<float>(rows.length()) * static_cast<float>(rows.chunks());
  const auto add = [&](const Tensor &g) { b.gx(0).add(rows.restore(ops::expand(g, rows.shape()))); };
  if (b.gy(0).valid()) add(as_row(b.gy(0) / count));
  if (b.gy(1).valid()) add((rows.of(b.x(0)) - as_row(b.y(0))) * as_row(b.gy(1) / (count / 2)));
}

Tensor BatchNorm::forward(Forward &f) const {
  const ChannelRows rows(f.x(X), dim);
  const Tensor factor = inverse_deviation(f.x(VARIANCE), eps) * f.x(GAIN);
  return rows.restore((rows.of(f.x(X)) - as_row(f.x(MEAN))) * as_row(factor) + as_row(f.x(BIAS)));
}

void BatchNorm::backward(Backward &b) const {
  const ChannelRows rows(b.x(X), dim);
  const Tensor g = rows.of(b.gy());
  const GradientSums totals(rows, g, rows.of(b.x(X)) - as_row(b.x(MEAN)));
  const Tensor sums = as_column(totals.sums), products = as_column(totals.products);
  const Tensor scale = inverse_deviation(b.x(VARIANCE), eps), factor = scale * b.x(GAIN);
  if (b.wants(GAIN)) b.gx(GAIN).add(products * scale);
  if (b.wants(BIAS)) b.gx(BIAS).add(sums);
  if (b.wants(MEAN)) b.gx(MEAN).add(-(sums * factor));
  if (b.wants(VARIANCE)) b.gx(VARIANCE).add(-0.5f * products * factor * scale * scale);
  if (b.wants(X)) b.gx(X).add(rows.restore(g * as_row(factor)));
}

}  // namespace primitiv::autodiff
