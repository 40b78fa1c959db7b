#include "primitiv/functions/attention.h"

#include <cmath>

#include "primitiv/functions/attention_blocks.h"
#include "primitiv/functions/define.h"
#include "primitiv/functions/masks.h"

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
  const Tensor shows = ops::map(Op::NOT_EQUAL, call.mask, 0.f), by_head = ops::reduce(Op::MAX, shows, 1);
  const Shape shape = by_head.shape();
  const u32 key_heads = std::min(shape[2], call.k.shape()[1]);
  const Tensor shared = ops::reshape(by_head, Shape({shape[0], shape[2] / key_heads, key_heads}, shape.batch()));
  const Tensor is_seen = ops::permute(ops::reduce(Op::MAX, shared, 1), std::array{1U, 2U, 0U});
  blank(call.k, is_seen);
  blank(call.v, is_seen);
  if (shows.shape()[1] > 1) blank(call.q, ops::swap_axes(ops::reduce(Op::MAX, shows, 0), 1, 2));
}

/// One call's settings, and what its forward pass tells its backward pass.
struct Settings {
  ops::AttentionCall call_for(std::span<const Tensor *const> arguments, const Tensor &visible, Type type) const {
    const Shape q = arguments[0]->shape();
    const u32 reach =
        options.window > 0 && options.window < Attention::UNLIMITED ? options.window - 1 : Attention::UNLIMITED;
    ops::AttentionCall call{split_heads(ops::expand(*arguments[0], q.resize_batch(batch)), options.heads),
                            split_heads(*arguments[1], options.kv_heads),
                            split_heads(*arguments[2], options.kv_heads),
                            visible,
                            has_bias ? *arguments.back() : Tensor(),
                            reach,
                            options.causal ? 0 : reach,
                            options.scale,
                            options.dropout,
                            type,
                            draws};
    if (has_mask) blank_padding(call);
    return call;
  }

  Tensor forward(const Forward &f) {
    draws.resize(options.dropout > 0 ? (f.x(0).shape()[1] - 1) / Attention::DRAWN_QUERIES + 1 : 0);
    for (ops::Draw &draw : draws) draw = ops::next_draw(f.x(0).device());
    const Tensor visible = has_mask ? visibility(f.x(3)) : Tensor();
    const ops::AttentionCall call = call_for(f.arguments, visible, f.type);
    const std::optional<ops::Attended> fused = ops::attend(call);
    std::vector<Tensor> saved;
    if (fused) saved.push_back(fused->whole);
    const Tensor y = fused ? fused->y : attend_in_blocks(call, saved);
    if (has_mask) saved.push_back(visible);
    for (const Tensor &x : saved) f.save(x);
    return merge_heads(y);
  }

  void backward(const Backward &b) const {
    const ops::AttentionCall call = call_for(b.arguments, has_mask ? b.saved.back() : Tensor(), ops::type_of(b.y()));
    const std::size_t last = b.arguments.size() - 1;
    WantedGradients wishes{{b.wants(0), b.wants(1), b.wants(2), has_bias && b.wants(last)}, {}};
    for (const int i : {0, 1, 2}) wishes.types[i] = b.wants(i) ? b.gx(i).type() : Type::F32;
    const Tensor y = split_heads(b.y(), options.heads), gy = split_heads(b.gy(), options.heads);
    const bool is_fused = b.saved.size() == (has_mask ? 2 : 1);
    const auto [gq, gk, gv, gbias] = is_fused ? ops::attend_gradient(call, b.saved[0], gy, wishes.wanted[3])
                                              : attend_gradient_in_blocks(call, b.saved, y, gy, wishes);
    if (b.wants(0)) b.gx(0).add(merge_heads(gq));
    if (b.wants(1)) b.gx(1).add(merge_heads(gk));
    if (b.wants(2)) b.gx(2).add(merge_heads(gv));
    if (wishes.wanted[3]) b.gx(last).add(gbias);
  }

  AttentionOptions options;  ///< With no default left open.
  u32 batch;
  bool has_mask, has_bias;
  std::vector<ops::Draw> draws = {};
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
  const auto settings = std::make_shared<Settings>(Settings{options, shape.batch(), mask.valid(), bias.valid()});
  Var result;
  apply_into<Var>(
      {&result, 1},
      {"attention", shape, KEEP_X | KEEP_Y, {Gives::PRODUCT, 3}, options.dropout > 0 ? IN_ORDER : Batching()},
      arguments, [settings](Forward &f) { return settings->forward(f); },
      [settings](Backward &b) { settings->backward(b); });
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
#define DECLARE(V) \
  template V attention(const V &, const V &, const V &, const AttentionOptions &, const V &, const V &);
PRIMITIV_INSTANTIATE(DECLARE)

}  // namespace primitiv::functions
