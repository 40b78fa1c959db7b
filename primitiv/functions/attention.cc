#include "primitiv/functions/attention.h"

#include <cmath>

#include "primitiv/base/rounding.h"
#include "primitiv/functions/define.h"
#include "primitiv/tensor/ops/attention/composed.h"
#include "primitiv/tensor/ops/attention/mask_check.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using plan::Attention;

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
void blank_padding(ops::AttentionCall &call) {
  const auto blank = [](Tensor &x, const Tensor &stays) { x = ops::cast(ops::select(stays, x, 0.f), ops::type_of(x)); };
  const Tensor &shows = call.mask;  // [keys, queries, heads], where any size may be 1.
  const Tensor by_head = ops::reduce(Op::MAX, shows, 1);
  const Shape shape = by_head.shape();
  // A key stays if any of the heads that share it sees it.
  const u32 key_heads = std::min(shape[2], call.k.shape()[1]), sharers = shape[2] / key_heads;
  const Tensor by_sharer = ops::reshape(by_head, Shape({shape[0], sharers, key_heads}, shape.batch()));
  const Tensor is_seen = ops::permute(ops::reduce(Op::MAX, by_sharer, 1), std::array{1U, 2U, 0U});
  blank(call.k, is_seen);
  blank(call.v, is_seen);
  if (shows.shape()[1] > 1) blank(call.q, ops::swap_axes(ops::reduce(Op::MAX, shows, 0), 1, 2));
}

/// The forward and backward functions of one call. Its arguments are the queries, keys and values, and then the mask
/// and the bias if there are any.
class AttentionPasses {
 public:
  /// `options` leaves no default open.
  AttentionPasses(const AttentionOptions &options, u32 batch, bool has_mask, bool has_bias)
      : options_(options), batch_(batch), has_mask_(has_mask), has_bias_(has_bias) {}

  /// Saves what the gradient needs: one tensor for the instruction, or two for each block.
  Tensor forward(const Forward &f) {
    draws_.resize(options_.dropout > 0 ? divide_up(f.x(Q).shape()[1], Attention::DRAWN_QUERIES) : 0);
    for (ops::Draw &draw : draws_) draw = ops::next_draw(f.x(Q).device());
    if (has_mask_) check_mask(f.x(MASK));
    const ops::AttentionCall call = call_for(f.arguments, f.type);
    if (const std::optional<ops::Attended> fused = ops::attend(call)) {
      f.save(fused->whole);
      return merge_heads(fused->y);
    }
    return merge_heads(attend_in_blocks(call, f));
  }

  void backward(const Backward &b) const {
    const std::span<const Tensor> saved = b.saved;
    const ops::AttentionCall call = call_for(b.arguments, ops::type_of(b.y()));
    const std::size_t bias = b.arguments.size() - 1;
    const auto type_if_wanted = [&](Argument i) { return b.wants(i) ? std::optional(b.gx(i).type()) : std::nullopt; };
    const WantedGradients wanted{type_if_wanted(Q), type_if_wanted(K), type_if_wanted(V), has_bias_ && b.wants(bias)};

    const Tensor y = split_heads(b.y(), options_.heads), gy = split_heads(b.gy(), options_.heads);
    const bool was_one_instruction = saved.size() == 1;
    const ops::AttentionGradients gradients = was_one_instruction
                                                  ? attend_gradient_after_fused(call, saved[0], y, gy, wanted)
                                                  : attend_gradient_in_blocks(call, saved, y, gy, wanted);
    if (wanted.q) b.gx(Q).add(merge_heads(gradients.q));
    if (wanted.k) b.gx(K).add(merge_heads(gradients.k));
    if (wanted.v) b.gx(V).add(merge_heads(gradients.v));
    if (wanted.bias) b.gx(bias).add(gradients.bias);
  }

 private:
  enum Argument : std::uint8_t { Q, K, V, MASK };

  ops::AttentionCall call_for(std::span<const Tensor *const> arguments, Type type) const {
    const Tensor queries = ops::expand(*arguments[Q], arguments[Q]->shape().resize_batch(batch_));
    const bool has_window = options_.window > 0 && options_.window < Attention::UNLIMITED;
    const u32 reach = has_window ? options_.window - 1 : Attention::UNLIMITED;
    ops::AttentionCall call{.q = split_heads(queries, options_.heads),
                            .k = split_heads(*arguments[K], options_.kv_heads),
                            .v = split_heads(*arguments[V], options_.kv_heads),
                            .mask = has_mask_ ? *arguments[MASK] : Tensor(),
                            .bias = has_bias_ ? *arguments.back() : Tensor(),
                            .before = reach,
                            .after = options_.causal ? 0 : reach,
                            .scale = options_.scale,
                            .dropout = options_.dropout,
                            .type = type,
                            .draws = draws_};
    if (has_mask_) blank_padding(call);
    return call;
  }

  AttentionOptions options_;
  u32 batch_;
  bool has_mask_, has_bias_;
  std::vector<ops::Draw> draws_;  ///< Those of the forward pass, which the backward pass repeats.
};

Shape attention_shape(const Shape &q, const Shape &k, const Shape &v, const AttentionOptions &options) {
  const u32 heads = options.heads, key_heads = options.kv_heads;
  PRIMITIV_REQUIRE(key_heads == heads || (heads > 0 && heads % key_heads == 0),
                   "attention: kv_heads must divide the heads, got {} and {}", key_heads, heads);
  const u32 sharers = key_heads == heads ? 1 : heads / key_heads;
  PRIMITIV_REQUIRE(
      q.is_matrix() && k.is_matrix() && v.is_matrix() && q[0] == std::uint64_t{k[0]} * sharers && k[1] == v[1],
      "attention: needs [{}D,queries], [D,keys] and [E,keys], got {}, {} and {}",
      sharers > 1 ? std::to_string(sharers) : "", q.to_string(), k.to_string(), v.to_string());
  PRIMITIV_REQUIRE(key_heads > 0 && k[0] % key_heads == 0 && v[0] % key_heads == 0,
                   "attention: the heads must divide the widths {} and {}, got {}", k[0], v[0], key_heads);
  PRIMITIV_REQUIRE((!options.causal && options.window == 0) || q[1] <= k[1],
                   "attention: {} queries must not outnumber the keys, got {} and {}",
                   options.causal ? "causal" : "windowed", q[1], k[1]);
  PRIMITIV_REQUIRE(options.dropout >= 0 && options.dropout <= 1,
                   "attention: the dropout rate must be in [0, 1], got {}", options.dropout);
  PRIMITIV_REQUIRE(std::isfinite(options.scale), "attention: the scale must be finite, got {}", options.scale);
  const Shape shape({v[0] / key_heads, heads, q[1]}, common_batch("attention", q, k));
  return Shape({shape[0] * heads, q[1]}, common_batch("attention", shape, v));
}

template <NodeOrTensor Var>
Var attend(const Var &q, const Var &k, const Var &v, AttentionOptions options, const Var &mask, const Var &bias) {
  if (options.kv_heads == 0) options.kv_heads = options.heads;
  Shape shape = attention_shape(q.shape(), k.shape(), v.shape(), options);
  std::vector<const Var *> arguments{&q, &k, &v};
  for (const auto &[name, pairs] : {std::pair("mask", &mask), {"bias", &bias}}) {
    if (!pairs->valid()) continue;
    require_numbers("attention", typing_of(*pairs).type);
    const Shape given = pairs->shape();
    const auto fits = [&](u32 dim, u32 size) { return given[dim] == 1 || given[dim] == size; };
    PRIMITIV_REQUIRE(given.depth() <= 3 && fits(0, k.shape()[1]) && fits(1, shape[1]) && fits(2, options.heads),
                     "attention: the {} must be [keys,queries,heads] = [{},{},{}], where any size may be 1, got {}",
                     name, k.shape()[1], shape[1], options.heads, given.to_string());
    shape.update_batch(common_batch("attention", shape, given));
    arguments.push_back(pairs);
  }
  const u32 head_width = q.shape()[0] / options.heads;
  if (options.scale == 0) options.scale = 1 / std::sqrt(static_cast<float>(head_width));
  const auto passes = std::make_shared<AttentionPasses>(options, shape.batch(), mask.valid(), bias.valid());
  Var result;
  apply_into<Var>(
      {&result, 1},
      {"attention", shape, KEEP_X | KEEP_Y, {Promotion::PRODUCT, 3}, options.dropout > 0 ? IN_ORDER : Batching()},
      arguments, [passes](Forward &f) { return passes->forward(f); }, [passes](Backward &b) { passes->backward(b); });
  return result;
}

}  // namespace

template <NodeOrTensor Var>
Var attention(const Var &q, const Var &k, const Var &v, const AttentionOptions &options, const Var &mask) {
  return attend(q, k, v, options, mask, Var());
}
template Node attention(const Node &, const Node &, const Node &, const AttentionOptions &, const Node &);
template Tensor attention(const Tensor &, const Tensor &, const Tensor &, const AttentionOptions &, const Tensor &);

template <NodeOrTensor Var>
Var attention(const Var &q, const Var &k, const Var &v, const AttentionOptions &options,
              const std::type_identity_t<Var> &mask, const Var &bias) {
  return attend(q, k, v, options, mask, bias);
}
template Node attention(const Node &, const Node &, const Node &, const AttentionOptions &, const Node &, const Node &);
template Tensor attention(const Tensor &, const Tensor &, const Tensor &, const AttentionOptions &, const Tensor &,
                          const Tensor &);

}  // namespace primitiv::functions
