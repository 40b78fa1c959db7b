// Each normalisation saves only its statistics for backward, and recomputes the normalised values there.
#include "primitiv/functions/normalization.h"

#include <algorithm>
#include <array>

#include "primitiv/autodiff/trace.h"
#include "primitiv/functions/define.h"
#include "primitiv/functions/rearrange.h"
#include "primitiv/tensor/ops/conv/channel_rows.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::mul;
using ops::sub;

float share_of(u32 count) { return 1 / static_cast<float>(count); }

Tensor inverse_deviation(const Tensor &variance, float eps) { return ops::map(Op::RSQRT, ops::add(variance, eps)); }

/// Only rounding makes a variance negative, so this passes every gradient. A variance of 0 has a second derivative.
Tensor at_least_zero(const Tensor &variance) {
  return Trace::with_gradient(
      variance, [&] { return ops::map(Op::RELU, variance); }, [](const Tensor &, const Tensor &gy) { return gy; });
}

/// The mean of `x`, and that of `spread` plus the squared deviations, by the averaging that `mean` does. What the first
/// mean lost to rounding is found in the variance's own pass, so equal numbers have themselves as their mean.
/// One of n numbers can stand in for the first mean, which saves a pass and at worst magnifies rounding n times.
template <typename Mean>
Moments<Tensor> moments_of(const Tensor &x, const Mean &mean, const Tensor &spread = {}, const Tensor &one = {}) {
  const Tensor rough = one.valid() ? one : mean(x), deviation = sub(x, rough), squares = mul(deviation, deviation);
  const Tensor excess = mean(deviation), mean_square = mean(spread.valid() ? ops::add(spread, squares) : squares);
  return {ops::add(rough, excess), at_least_zero(sub(mean_square, mul(excess, excess)))};
}

/// Layer normalisation, or RMS normalisation if not `centred`.
template <NodeOrTensor Var>
Var normalize_rows(const char *name, bool centred, const Var &x, const Var &gain, const Var &bias, float eps) {
  check_eps(name, eps);
  const Shape row = gain.shape();
  const u32 last = std::max(row.depth(), 1U) - 1;
  for (u32 dim = 0; dim <= last; ++dim) {
    PRIMITIV_REQUIRE(row[dim] == x.shape()[dim], "{}: the gain's dims must be the first of {}, got {}", name,
                     x.shape().to_string(), row.to_string());
  }
  require_numbers(name, typing_of(gain).type);
  Shape shape = x.shape().resize_batch(common_batch(name, x.shape(), row));
  if (bias.valid()) {
    require_numbers(name, typing_of(bias).type);
    PRIMITIV_REQUIRE(bias.shape().has_same_dims(row), "{}: the bias must have the dims of the gain {}, got {}", name,
                     row.to_string(), bias.shape().to_string());
    shape.update_batch(common_batch(name, shape, bias.shape()));
  }
  const auto mean = [last, share = share_of(row.volume())](const Tensor &v) {
    return mul(ops::reduce(Op::ADD, v, 0, last), share);
  };
  const auto forward = [=](Forward &f) {
    const auto [centre, variance] = centred ? moments_of(f.x(0), mean) : Moments<Tensor>{{}, mean(mul(f.x(0), f.x(0)))};
    const Tensor scale = inverse_deviation(variance, eps), deviation = centred ? sub(f.x(0), centre) : f.x(0);
    f.save(scale);
    if (centred) f.save(centre);
    const Tensor y = mul(mul(deviation, scale), f.x(1));
    return f.arguments.size() == 3 ? ops::add(y, f.x(2)) : y;
  };
  const auto backward = [=](Backward &b) {
    // Each use records it anew, so that neither the sums over rows nor those over columns have to store it.
    const auto normalized = [&] { return mul(centred ? sub(b.x(0), b.saved[1]) : b.x(0), b.saved[0]); };
    if (b.wants(0)) {
      const Tensor z = normalized(), g = mul(b.gy(), b.x(1));
      b.gx(0).add(mul(sub(centred ? sub(g, mean(g)) : g, mul(z, mean(mul(g, z)))), b.saved[0]));
    }
    if (b.wants(1)) b.gx(1).add(mul(b.gy(), normalized()));
    if (b.gradients.size() == 3 && b.wants(2)) b.gx(2).add(b.gy());
  };
  const Signature signature = {name, shape, KEEP_X0 | KEEP_X1, {Promotion::WIDEST, 1}, by_sample(eps)};
  return bias.valid() ? apply<Var>(signature, {&x, &gain, &bias}, forward, backward)
                      : apply<Var>(signature, {&x, &gain}, forward, backward);
}

/// Between {channels} and the {1, channels} that meets ChannelRows.
Tensor across(const Tensor &v) { return ops::reshape(v, {1, v.shape().size()}); }
Tensor along(const Tensor &v) { return ops::reshape(v, {v.shape().size()}); }

}  // namespace

template <NodeOrTensor Var>
Var layer_norm(const Var &x, const Var &gain, const Var &bias, float eps) {
  return normalize_rows("layer_norm", true, x, gain, bias, eps);
}
template Node layer_norm(const Node &, const Node &, const Node &, float);
template Tensor layer_norm(const Tensor &, const Tensor &, const Tensor &, float);

template <NodeOrTensor Var>
Var rms_norm(const Var &x, const Var &gain, float eps) {
  return normalize_rows("rms_norm", false, x, gain, Var(), eps);
}
template Node rms_norm(const Node &, const Node &, float);
template Tensor rms_norm(const Tensor &, const Tensor &, float);

template <NodeOrTensor Var>
Var group_norm(const Var &x, u32 groups, const Var &gain, const Var &bias, float eps) {
  constexpr const char *NAME = "group_norm";
  const Shape shape = x.shape();
  const u32 channels = gain.shape()[0], dim = std::max(shape.depth(), 1U) - 1;
  PRIMITIV_REQUIRE(
      gain.shape() == Shape({channels}) && bias.shape() == gain.shape() && (channels == 1 || shape[dim] == channels),
      "{}: the last dim of {} needs a gain and a bias of its size, got {} and {}", NAME, shape.to_string(),
      gain.shape().to_string(), bias.shape().to_string());
  PRIMITIV_REQUIRE(groups > 0 && channels % groups == 0, "{}: the groups must divide the channels, got {} and {}", NAME,
                   groups, channels);
  return in_float32(NAME, x, [&](const Var &wide) {
    const u32 length = shape.volume() / groups;
    const Var rows =
        normalize_rows(NAME, true, reshape(wide, {length, groups}), constant_beside(x, 1, {length}), Var(), eps);
    const Var scaled = reshape(rows, shape) * reshape(gain, Shape().resize_dim(dim, channels));
    return scaled + reshape(bias, Shape().resize_dim(dim, channels));
  });
}
template Node group_norm(const Node &, u32, const Node &, const Node &, float);
template Tensor group_norm(const Tensor &, u32, const Tensor &, const Tensor &, float);

// Each row of a channel is reduced in one kernel, and then the rows' results are combined over the batch.
template <NodeOrTensor Var>
Moments<Var> batch_moments(const Var &x, u32 dim) {
  check_dim("batch_moments", dim);
  const auto forward = [=](Forward &f, std::span<Tensor> results) {
    const ChannelRows rows(f.x(0), dim);
    const auto over_row = [&](const Tensor &v) { return rows.sum_each(v) * share_of(rows.length()); };
    const auto over_batch = [&](const Tensor &v) { return ops::sum(v, BATCH) * share_of(rows.shape().batch()); };
    Moments<Tensor> moments{rows.of(f.x(0)), {}};
    if (rows.length() > 1) moments = moments_of(moments.mean, over_row, {}, rows.firsts(moments.mean));
    moments = moments_of(moments.mean, over_batch, moments.variance);
    results[0] = along(moments.mean);
    results[1] = along(moments.variance);
  };
  const auto backward = [=](Backward &b) {
    const ChannelRows rows(b.x(0), dim);
    const float share = share_of(rows.length()) * share_of(rows.shape().batch());
    const auto add = [&](const Tensor &g) { b.gx(0).add(rows.restore(ops::expand(g, rows.shape()))); };
    if (b.gy(0).valid()) add(across(b.gy(0) * share));
    if (b.gy(1).valid()) add(mul(sub(rows.of(b.x(0)), across(b.y(0))), across(b.gy(1) * (2 * share))));
  };
  std::array<Var, 2> results;
  const Var *const argument = &x;
  apply_into<Var>(results, {"batch_moments", {x.shape()[dim]}, KEEP_X | KEEP_Y, {Promotion::STATISTIC}}, {&argument, 1},
                  forward, backward);
  return {results[0], results[1]};
}
template Moments<Node> batch_moments(const Node &, u32);
template Moments<Tensor> batch_moments(const Tensor &, u32);

template <NodeOrTensor Var>
Var batch_norm(const Var &x, const Var &gain, const Var &bias, const Moments<Var> &moments, u32 dim, float eps) {
  check_dim("batch_norm", dim);
  check_eps("batch_norm", eps);
  const Shape shape = x.shape();
  for (const Var *vector : {&gain, &bias, &moments.mean, &moments.variance}) {
    require_numbers("batch_norm", typing_of(*vector).type);
    PRIMITIV_REQUIRE(vector->shape() == Shape({shape[dim]}),
                     "batch_norm: dim {} of {} needs a gain, a bias and moments of [{}]x1, got {}", dim,
                     shape.to_string(), shape[dim], vector->shape().to_string());
  }
  enum Argument { X, GAIN, BIAS, MEAN, VARIANCE };
  const auto deviation = [](const ChannelRows &rows, const auto &call) {
    return sub(rows.of(call.x(X)), across(call.x(MEAN)));
  };
  const auto forward = [=](Forward &f) {
    const ChannelRows rows(f.x(X), dim);
    const Tensor factor = inverse_deviation(f.x(VARIANCE), eps) * f.x(GAIN);
    return rows.restore(ops::add(mul(deviation(rows, f), across(factor)), across(f.x(BIAS))));
  };
  const auto backward = [=](Backward &b) {
    const ChannelRows rows(b.x(X), dim);
    const Tensor g = rows.of(b.gy()), row_sums = rows.sum_each(g), row_products = rows.sum_each(g * deviation(rows, b));
    const Tensor sums = along(ops::sum(row_sums, BATCH)), products = along(ops::sum(row_products, BATCH));
    const Tensor scale = inverse_deviation(b.x(VARIANCE), eps), factor = scale * b.x(GAIN);
    if (b.wants(GAIN)) b.gx(GAIN).add(products * scale);
    if (b.wants(BIAS)) b.gx(BIAS).add(sums);
    if (b.wants(MEAN)) b.gx(MEAN).add(-(sums * factor));
    if (b.wants(VARIANCE)) b.gx(VARIANCE).add(-0.5f * products * factor * scale * scale);
    if (b.wants(X)) b.gx(X).add(rows.restore(mul(g, across(factor))));
  };
  return apply<Var>({"batch_norm", shape, KEEP_X, {Promotion::WIDEST, 1}},
                    {&x, &gain, &bias, &moments.mean, &moments.variance}, forward, backward);
}
template Node batch_norm(const Node &, const Node &, const Node &, const Moments<Node> &, u32, float);
template Tensor batch_norm(const Tensor &, const Tensor &, const Tensor &, const Moments<Tensor> &, u32, float);

}  // namespace primitiv::functions
