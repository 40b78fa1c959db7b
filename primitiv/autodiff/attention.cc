#include "primitiv/autodiff/attention.h"

#include <cmath>

#include "primitiv/base/rounding.h"
#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/attention/attention.h"
#include "primitiv/tensor/ops/attention/mask_check.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;
using ops::map;

enum Argument : std::uint8_t { Q, K, V, MASK };

/// [width, heads, length] as [width * heads, length], and the reverse.
Tensor merge_heads(const Tensor &x) {
  const Shape shape = x.shape();
  return ops::reshape(x, Shape({shape[0] * shape[1], shape[2]}, shape.batch()));
}
Tensor split_heads(const Tensor &x, u32 heads) {
  const Shape shape = x.shape();
  return ops::reshape(x, Shape({shape[0] / heads, heads, shape[1]}, shape.batch()));
}

/// Zeroes the keys that no query sees and the queries that see no key, since a weight of 0 does not cancel a NaN.
void zero_padding(ops::AttentionCall &call) {
  const auto keep_where = [](Tensor &x, const Tensor &stays) {
    x = ops::cast(ops::select(stays, x, 0.f), ops::type_of(x));
  };
  const Tensor by_head = ops::reduce(Op::MAX, call.mask, 1);
  const Shape shape = by_head.shape();
  // A key stays if any of the heads that share it sees it.
  const u32 key_heads = std::min(shape[2], call.k.shape()[1]), sharers = shape[2] / key_heads;
  const Tensor by_sharer = ops::reshape(by_head, Shape({shape[0], sharers, key_heads}, shape.batch()));
  const Tensor is_seen = ops::permute(ops::reduce(Op::MAX, by_sharer, 1), std::array{1U, 2U, 0U});
  keep_where(call.k, is_seen);
  keep_where(call.v, is_seen);
  if (call.mask.shape()[1] > 1) keep_where(call.q, ops::swap_axes(ops::reduce(Op::MAX, call.mask, 0), 1, 2));
}

ops::AttentionCall call_for(const Attention &attention, std::span<const Tensor *const> arguments, Type type,
                            std::span<const ops::Draw> draws) {
  u32 batch = 1;
  for (const Tensor *x : arguments) batch = std::max(batch, x->shape().batch());
  const Tensor queries = ops::expand(*arguments[Q], arguments[Q]->shape().resize_batch(batch));
  const bool has_window = attention.window > 0 && attention.window < plan::Attention::UNLIMITED;
  const u32 reach = has_window ? attention.window - 1 : plan::Attention::UNLIMITED;
  ops::AttentionCall call{.q = split_heads(queries, attention.heads),
                          .k = split_heads(*arguments[K], attention.kv_heads),
                          .v = split_heads(*arguments[V], attention.kv_heads),
                          .mask = attention.has_mask ? *arguments[MASK] : Tensor(),
                          .bias = attention.has_bias ? *arguments.back() : Tensor(),
                          .before = reach,
                          .after = attention.causal ? 0 : reach,
                          .scale = attention.scale,
                          .dropout = attention.dropout,
                          .type = type,
                          .draws = {draws.begin(), draws.end()}};
  if (attention.has_mask) zero_padding(call);
  return call;
}

/// Rotates by the operation's angles, or with a `direction` of -1 back.
Tensor rotate(const Tensor &x, const Rotary &rotary, float direction) {
  const Shape shape = x.shape();
  const u32 half = shape[0] / rotary.heads / 2;
  // The first half turns the other way, which gives its sine the sign that it needs.
  std::vector<float> rates(std::size_t{2} * half);
  for (u32 i = 0; i < half; ++i) {
    rates[half + i] = direction * static_cast<float>(std::pow(double{rotary.base}, -1.0 * i / half));
    rates[i] = -rates[half + i];
  }
  const Tensor steps = map(Op::FROM_INDEX, ops::positions(x.device(), {1, 1, 1, shape[1]}, 3));
  const Tensor angles =
      (steps + static_cast<float>(rotary.first_position)) * ops::upload(x.device(), {half, 2}, rates.data());
  const Tensor halves = ops::reshape(x, Shape({half, 2, rotary.heads, shape[1]}, shape.batch()));
  return ops::reshape(halves * map(Op::COS, angles) + ops::flip(halves, 1) * map(Op::SIN, angles), shape);
}

}  // namespace

Tensor Attention::forward(Forward &f) const {
  std::vector<ops::Draw> draws(dropout > 0 ? divide_up(f.x(Q).shape()[1], plan::Attention::DRAWN_QUERIES) : 0);
  for (ops::Draw &draw : draws) draw = ops::next_draw(f.device());
  if (has_mask) ops::check_mask(f.x(MASK));
  const ops::AttentionResult result = ops::attention(call_for(*this, f.arguments, f.type, draws));
  for (const Tensor &saved : result.saved) f.save(saved);
  return merge_heads(result.y);
}

void Attention::backward(Backward &b) const {
  const ops::AttentionCall call = call_for(*this, b.arguments, ops::type_of(b.y()), b.draws);
  const std::size_t bias = b.arguments.size() - 1;
  const auto type_if_wanted = [&](Argument i) { return b.wants(i) ? std::optional(b.gx(i).type()) : std::nullopt; };
  const ops::WantedGradients wanted{type_if_wanted(Q), type_if_wanted(K), type_if_wanted(V), has_bias && b.wants(bias)};

  const ops::AttentionResult result{split_heads(b.y(), heads), {b.saved.begin(), b.saved.end()}};
  const ops::AttentionGradients gradients = ops::attention_gradients(call, result, split_heads(b.gy(), heads), wanted);
  if (wanted.q) b.gx(Q).add(merge_heads(gradients.q));
  if (wanted.k) b.gx(K).add(merge_heads(gradients.k));
  if (wanted.v) b.gx(V).add(merge_heads(gradients.v));
  if (wanted.bias) b.gx(bias).add(gradients.bias);
}

Tensor Rotary::forward(Forward &f) const { return rotate(f.x(0), *this, 1); }

void Rotary::backward(Backward &b) const { b.gx(0).add(rotate(b.gy(), *this, -1)); }

}  // namespace primitiv::autodiff
