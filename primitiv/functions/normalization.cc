#include "primitiv/functions/normalization.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "primitiv/autodiff/normalization.h"
#include "primitiv/functions/define.h"
#include "primitiv/functions/rearrange.h"

namespace primitiv::functions {
namespace {

using namespace detail;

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
  const Signature signature{name, shape, {Promotion::WIDEST, 1}};
  const autodiff::LayerNorm operation{centred, eps};
  return bias.valid() ? apply<Var>(signature, operation, {&x, &gain, &bias})
                      : apply<Var>(signature, operation, {&x, &gain});
}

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
  check_eps(NAME, eps);
  for (const Var *vector : {&gain, &bias}) require_numbers(NAME, typing_of(*vector).type);
  // A last dim of size 1 is no part of a shape, so a single channel lies in the dim after the others.
  const u32 channel_dim = channels == 1 ? shape.depth() : dim;
  return apply<Var>({NAME, shape, {Promotion::WIDEST, 1}}, autodiff::GroupNorm{channel_dim, groups, eps},
                    {&x, &gain, &bias});
}
template Node group_norm(const Node &, u32, const Node &, const Node &, float);
template Tensor group_norm(const Tensor &, u32, const Tensor &, const Tensor &, float);

template <NodeOrTensor Var>
Moments<Var> batch_moments(const Var &x, u32 dim) {
  check_dim("batch_moments", dim);
  std::array<Var, 2> results;
  const Signature signature{"batch_moments", {x.shape()[dim]}, {Promotion::STATISTIC}};
  apply_into<Var>(results, signature, autodiff::BatchMoments{dim}, std::array{&x});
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
  return apply<Var>({"batch_norm", shape, {Promotion::WIDEST, 1}}, autodiff::BatchNorm{dim, eps},
                    {&x, &gain, &bias, &moments.mean, &moments.variance});
}
template Node batch_norm(const Node &, const Node &, const Node &, const Moments<Node> &, u32, float);
template Tensor batch_norm(const Tensor &, const Tensor &, const Tensor &, const Moments<Tensor> &, u32, float);

namespace batch {

template <NodeOrTensor Var>
Var normalize(const Var &x) {
  if (!x.shape().has_batch()) return x;
  // The shift by one sample keeps small deviations from a large mean exact.
  return in_float32("batch::normalize", x, [](const Var &wide) {
    const Shape shape = wide.shape(), flat{shape.volume()};
    const Var shifted = reshape(wide - slice(wide, 0, 1), flat);
    const float to_biased = 1 - 1 / static_cast<float>(shape.batch());
    const Var gain = constant_beside(wide, std::sqrt(to_biased), flat), bias = constant_beside(wide, 0, flat);
    return reshape(batch_norm(shifted, gain, bias, 0, 1e-8f * to_biased), shape);
  });
}
PRIMITIV_FOR_BOTH(normalize)

}  // namespace batch

}  // namespace primitiv::functions
