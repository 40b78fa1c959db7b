#include "primitiv/autodiff/attention.h"

#include <cmath>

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

std::size_t bias_argument(const Attention &attention) { return attention.has_mask ? MASK + 1 : MASK; }

ops::AttentionCall call_for(const Attention &attention, std::span<const Tensor *const> arguments, Type type,
                            const ops::Draw &draw) {
  u32 batch = 1;
  for (const Tensor *x : arguments) batch = std::max(batch, x->shape().batch());
  const Tensor queries = ops::expand(*arguments[Q], arguments[Q]->shape().resize_batch(batch));
  const bool has_window = attention.window > 0 && attention.window < plan::Attention::UNLIMITED;
  const u32 reach = has_window ? attention.window - 1 : plan::Attention::UNLIMITED;
  return {.q = split_heads(queries, attention.heads),
          .k = split_heads(*arguments[K], attention.kv_heads),
          .v = split_heads(*arguments[V], attention.kv_heads),
          .mask = attention.has_mask ? *arguments[MASK] : Tensor(),
          .bias = attention.has_bias ? *arguments[bias_argument(attention)] : Tensor(),
          .key_ranges = attention.is_packed ? *arguments.back() : Tensor(),
          .before = reach,
          .after = attention.causal ? 0 : reach,
          .scale = attention.scale,
          .softcap = attention.softcap,
          .dropout = attention.dropout,
          .type = type,
          .draw = draw};
}

/// `first`, `first` + 1 and so on, for the columns of `x`.
Tensor counting_from(u32 first, const Tensor &x) {
  return map(Op::FROM_INDEX, ops::positions(x.device(), {1, x.shape()[1]}, 1)) + static_cast<float>(first);
}

/// Rotates each column of `x` by the angles of its position, or with a `direction` of -1 back.
Tensor rotate(const Tensor &x, const Tensor &positions, u32 heads, float base, float direction) {
  const Shape shape = x.shape();
  const u32 half = shape[0] / heads / 2;
  // The first half turns the other way, which gives its sine the sign that it needs.
  std::vector<float> rates(std::size_t{2} * half);
  for (u32 i = 0; i < half; ++i) {
    rates[half + i] = direction * static_cast<float>(std::pow(double{base}, -1.0 * i / half));
    rates[i] = -rates[half + i];
  }
  const Tensor angles = ops::swap_axes(positions, 1, 3) * ops::upload(x.device(), {half, 2}, rates.data());
  const Tensor halves = ops::reshape(x, Shape({half, 2, heads, shape[1]}, shape.batch()));
  const Tensor turned = halves * map(Op::COS, angles) + ops::flip(halves, 1) * map(Op::SIN, angles);
  return ops::reshape(turned, shape.resize_batch(turned.shape().batch()));
}

}  // namespace

Tensor Attention::forward(Forward &f) const {
  const ops::Draw draw = dropout > 0 ? ops::next_draw(f.device()) : ops::Draw{};
  if (has_mask) ops::check_mask(f.x(MASK));
  const ops::AttentionResult result = ops::attention(call_for(*this, f.arguments, f.type, draw));
  for (const Tensor &saved : result.saved) f.save(saved);
  return merge_heads(result.y);
}

void Attention::backward(Backward &b) const {
  const ops::AttentionCall call =
      call_for(*this, b.arguments, ops::type_of(b.y()), dropout > 0 ? b.draws[0] : ops::Draw{});
  const std::size_t bias = bias_argument(*this);
  const auto type_if_wanted = [&](Argument i) { return b.wants(i) ? std::optional(b.gx(i).type()) : std::nullopt; };
  const ops::WantedGradients wanted{type_if_wanted(Q), type_if_wanted(K), type_if_wanted(V), has_bias && b.wants(bias)};

  const ops::AttentionResult result{split_heads(b.y(), heads), {b.saved.begin(), b.saved.end()}};
  const ops::AttentionGradients gradients = ops::attention_gradients(call, result, split_heads(b.gy(), heads), wanted);
  if (wanted.q) b.gx(Q).add(merge_heads(gradients.q));
  if (wanted.k) b.gx(K).add(merge_heads(gradients.k));
  if (wanted.v) b.gx(V).add(merge_heads(gradients.v));
  if (wanted.bias) b.gx(bias).add(gradients.bias);
}

Tensor Rotary::forward(Forward &f) const {
  return rotate(f.x(0), counting_from(first_position, f.x(0)), heads, base, 1);
}

void Rotary::backward(Backward &b) const {
  b.gx(0).add(rotate(b.gy(), counting_from(first_position, b.gy()), heads, base, -1));
}

Tensor RotaryAt::forward(Forward &f) const { return rotate(f.x(0), map(Op::FROM_INDEX, f.x(1)), heads, base, 1); }

void RotaryAt::backward(Backward &b) const {
  if (b.wants(0)) b.gx(0).add(rotate(b.gy(), map(Op::FROM_INDEX, b.x(1)), heads, base, -1));
}

}  // namespace primitiv::autodiff
