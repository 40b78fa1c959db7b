// Heads are strided views, and scores are [keys, queries, heads], so that softmax runs along dim 0. Up to BLOCK queries
// keep their weights for backward. More are taken a block at a time, and each block's weights are recomputed there.
#include "primitiv/functions/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "primitiv/functions/define.h"
#include "primitiv/functions/masks.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;
using ops::mul;

constexpr u32 BLOCK = 256;

Tensor transposed(const Tensor &x) { return ops::swap_axes(x, 0, 1); }

/// [width, heads, length] as [width * heads, length], and the reverse.
Tensor merge_heads(const Tensor &x) {
  const Shape shape = x.shape();
  return ops::reshape(x, Shape({shape[0] * shape[1], shape[2]}, shape.batch()));
}
Tensor split_heads(const Tensor &x, u32 heads) {
  const Shape shape = x.shape();
  return ops::reshape(x, Shape({shape[0] / heads, heads, shape[1]}, shape.batch()));
}

/// Between [width, heads, length] and [width, length, heads], the form in which products take them.
Tensor swap_heads(const Tensor &x) { return ops::swap_axes(x, 1, 2); }

/// Queries [first, end), which see no key from `keys` on.
struct Block {
  u32 first, end, keys;

  Tensor queries_of(const Tensor &x) const { return ops::slice(x, 1, first, end); }
  Tensor keys_of(const Tensor &x) const { return ops::slice(x, 1, 0, keys); }
};

/// One call's operands, with heads on dim 2.
class Attention {
 public:
  Attention(std::span<const Tensor *const> arguments, Tensor mask, const AttentionOptions &options, u32 batch,
            Type type)
      : options_(options),
        type_(type),
        q_(by_head(ops::expand(*arguments[0], arguments[0]->shape().resize_batch(batch)))),
        k_(by_head(*arguments[1])),
        v_(by_head(*arguments[2])),
        mask_(std::move(mask)) {
    if (mask_.valid()) blank_padding();
    const u32 queries = q_.shape()[1], keys = k_.shape()[1];
    for (u32 first = 0; first < queries; first += BLOCK) {
      const u32 end = first + std::min(BLOCK, queries - first);
      blocks_.push_back({first, end, options.causal ? keys - (queries - end) : keys});
    }
  }

  Tensor forward(const Forward &f, std::vector<ops::Draw> &draws) const {
    std::vector<Tensor> outputs;
    draws.clear();
    for (const Block &block : blocks_) {
      // The floors leave a row with any visible key alone, and give one without weights of 0.
      const Tensor s = scores(block, block.queries_of(q_)),
                   top = map(Op::MAX, ops::reduce(Op::MAX, s, 0), std::numeric_limits<float>::lowest());
      const Tensor powers = map(Op::EXP, ops::sub(s, top)),
                   share = ops::div(1.f, map(Op::MAX, ops::sum(powers, 0), 1.f));
      draws.push_back(options_.dropout > 0 ? ops::next_draw(s.device()) : ops::Draw());
      const Tensor weights = rounded(mul(powers, share)), kept = drop(weights, draws.back());
      f.save(blocks_.size() == 1 ? weights : top);
      f.save(blocks_.size() == 1 ? kept : share);
      outputs.push_back(swap_heads(rounded(ops::matmul(block.keys_of(v_), kept))));
    }
    return merge_heads(ops::concat(outputs, 2));
  }

  void backward(const Backward &b, const std::vector<ops::Draw> &draws) const {
    const Tensor gy = by_head(b.gy());
    // For each query, the sum over keys of weight times the weight's gradient.
    const Tensor mean = swap_heads(ops::sum(split_heads(mul(b.gy(), b.y()), options_.heads), 0));
    std::vector<Tensor> gq;
    Tensor gk, gv;
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      const Block &block = blocks_[i];
      Tensor weights = b.saved[2 * i], kept = b.saved[2 * i + 1];
      if (blocks_.size() > 1) {
        // A copy that waits for `mean`, or the planner would fuse this work into the forward pass and store it all.
        const Tensor queries = rounded(map(Op::SELECT, 1.f, block.queries_of(q_), block.queries_of(mean)));
        weights = rounded(mul(map(Op::EXP, ops::sub(scores(block, queries), b.saved[2 * i])), b.saved[2 * i + 1]));
        kept = drop(weights, draws[i]);
      }
      const Tensor g = block.queries_of(gy), g_kept = ops::matmul(transposed(block.keys_of(v_)), g);
      const Tensor g_scores =
          rounded(mul(ops::sub(mul(kept, g_kept), mul(weights, block.queries_of(mean))), options_.scale));
      if (b.wants(0)) gq.push_back(swap_heads(ops::cast(ops::matmul(block.keys_of(k_), g_scores), b.gx(0).type())));
      if (b.wants(1)) add_to_keys(gk, ops::matmul(block.queries_of(q_), transposed(g_scores)));
      if (b.wants(2)) add_to_keys(gv, ops::matmul(g, transposed(kept)));
    }
    if (b.wants(0)) b.gx(0).add(merge_heads(ops::concat(gq, 2)));
    if (b.wants(1)) b.gx(1).add(merge_heads(swap_heads(ops::cast(gk, b.gx(1).type()))));
    if (b.wants(2)) b.gx(2).add(merge_heads(swap_heads(ops::cast(gv, b.gx(2).type()))));
  }

 private:
  /// What a product takes or attention gives has the type of the result.
  Tensor rounded(const Tensor &x) const { return ops::cast(x, type_); }
  Tensor by_head(const Tensor &x) const { return swap_heads(split_heads(x, options_.heads)); }

  /// Zeroes the keys that no query sees and the queries that see no key, since a weight of 0 does not cancel a NaN.
  void blank_padding() {
    const Tensor shows = map(Op::NOT_EQUAL, mask_, 0.f), is_seen = transposed(ops::reduce(Op::MAX, shows, 1));
    k_ = ops::cast(ops::select(is_seen, k_, 0.f), ops::type_of(k_));
    v_ = ops::cast(ops::select(is_seen, v_, 0.f), ops::type_of(v_));
    if (mask_.shape()[1] > 1) q_ = ops::cast(ops::select(ops::reduce(Op::MAX, shows, 0), q_, 0.f), ops::type_of(q_));
  }

  /// Scaled, and -infinity where hidden.
  Tensor scores(const Block &block, const Tensor &queries) const {
    constexpr float HIDDEN = -std::numeric_limits<float>::infinity();
    Tensor s = mul(ops::matmul(transposed(block.keys_of(k_)), queries), options_.scale);
    const Shape shape = s.shape();
    if (options_.causal) {
      const Tensor last_seen =
          ops::slice(ops::positions(s.device(), {1, block.keys}, 1), 1, block.keys - shape[1], block.keys);
      s = ops::select(map(Op::LESS_EQUAL, ops::positions(s.device(), shape, 0), last_seen), s, HIDDEN);
    }
    if (!mask_.valid()) return s;
    const Tensor columns = mask_.shape()[1] > 1 ? block.queries_of(mask_) : mask_;
    return ops::select(mask_.shape()[0] > 1 ? ops::slice(columns, 0, 0, block.keys) : columns, s, HIDDEN);
  }

  Tensor drop(const Tensor &weights, const ops::Draw &draw) const {
    if (options_.dropout == 0) return weights;
    const float keep = 1 - options_.dropout;
    const Tensor stays = map(Op::LESS_EQUAL, ops::uniform(weights.device(), weights.shape(), draw), keep);
    return rounded(ops::select(stays, mul(weights, keep > 0 ? 1 / keep : 0), 0.f));
  }

  /// `term` covers at least the keys that `sum` does.
  static void add_to_keys(Tensor &sum, const Tensor &term) {
    sum = sum.valid() ? ops::add(term, ops::pad(sum, 1, 0, term.shape()[1] - sum.shape()[1], 0)) : term;
  }

  AttentionOptions options_;
  Type type_;
  Tensor q_, k_, v_, mask_;
  std::vector<Block> blocks_;
};

Shape attention_shape(const Shape &q, const Shape &k, const Shape &v, const AttentionOptions &options) {
  PRIMITIV_REQUIRE(q.is_matrix() && k.is_matrix() && v.is_matrix() && q[0] == k[0] && k[1] == v[1],
                   "attention: needs [D,queries], [D,keys] and [E,keys], got {}, {} and {}", q.to_string(),
                   k.to_string(), v.to_string());
  PRIMITIV_REQUIRE(options.heads > 0 && q[0] % options.heads == 0 && v[0] % options.heads == 0,
                   "attention: the heads must divide the widths {} and {}, got {}", q[0], v[0], options.heads);
  PRIMITIV_REQUIRE(!options.causal || q[1] <= k[1],
                   "attention: causal queries must not outnumber the keys, got {} and {}", q[1], k[1]);
  PRIMITIV_REQUIRE(options.dropout >= 0 && options.dropout <= 1,
                   "attention: the dropout rate must be in [0, 1], got {}", options.dropout);
  PRIMITIV_REQUIRE(std::isfinite(options.scale), "attention: the scale must be finite, got {}", options.scale);
  const Shape shape({v[0], q[1]}, common_batch("attention", q, k));
  return shape.resize_batch(common_batch("attention", shape, v));
}

}  // namespace

template <NodeOrTensor Var>
Var attention(const Var &q, const Var &k, const Var &v, const AttentionOptions &options, const Var &mask) {
  Shape shape = attention_shape(q.shape(), k.shape(), v.shape(), options);
  if (mask.valid()) {
    require_numbers("attention", typing_of(mask).type);
    const Shape given = mask.shape();
    const auto fits = [&](u32 dim, u32 size) { return given[dim] == 1 || given[dim] == size; };
    PRIMITIV_REQUIRE(given.depth() <= 3 && fits(0, k.shape()[1]) && fits(1, shape[1]) && fits(2, options.heads),
                     "attention: the mask must be [keys,queries,heads] = [{},{},{}], where any size may be 1, got {}",
                     k.shape()[1], shape[1], options.heads, given.to_string());
    shape.update_batch(common_batch("attention", shape, given));
  }
  AttentionOptions settled = options;
  const u32 head_width = q.shape()[0] / options.heads, batch = shape.batch();
  if (options.scale == 0) settled.scale = 1 / std::sqrt(static_cast<float>(head_width));
  const auto draws = std::make_shared<std::vector<ops::Draw>>();
  const auto forward = [=](Forward &f) {
    const Tensor visible = f.arguments.size() > 3 ? visibility(f.x(3)) : Tensor();
    Tensor y = Attention(f.arguments, visible, settled, batch, f.type).forward(f, *draws);
    if (visible.valid()) f.save(visible);
    return y;
  };
  const auto backward = [=](Backward &b) {
    const Tensor visible = b.arguments.size() > 3 ? b.saved.back() : Tensor();
    Attention(b.arguments, visible, settled, batch, ops::type_of(b.y())).backward(b, *draws);
  };
  const Signature signature = {"attention", shape, KEEP_X | KEEP_Y, {Gives::PRODUCT, 3}};
  return mask.valid() ? apply<Var>(signature, {&q, &k, &v, &mask}, forward, backward)
                      : apply<Var>(signature, {&q, &k, &v}, forward, backward);
}
template Node attention(const Node &, const Node &, const Node &, const AttentionOptions &, const Node &);
template Tensor attention(const Tensor &, const Tensor &, const Tensor &, const AttentionOptions &, const Tensor &);

}  // namespace primitiv::functions
