// Heads are strided views, and scores are [keys, queries, sharers, heads of keys], so that softmax runs along dim 0. Up
// to BLOCK queries keep their weights for backward. More are taken a block at a time, whose weights are recomputed
// there.
#include "primitiv/tensor/ops/attention/composed.h"

#include <algorithm>
#include <limits>

#include "primitiv/plan/attention_dropout.h"
#include "primitiv/tensor/ops/attention/dropout.h"
#include "primitiv/tensor/ops/attention/padding.h"

namespace primitiv::ops {
namespace {

constexpr u32 BLOCK = 256;

Tensor transposed(const Tensor &x) { return swap_axes(x, 0, 1); }

/// Queries [first, end), which see no key outside [first_key, end_key).
struct QueryBlock {
  u32 first, end, first_key, end_key;

  Tensor queries_of(const Tensor &x) const { return slice(x, 1, first, end); }
  Tensor keys_of(const Tensor &x) const { return slice(x, 1, first_key, end_key); }
  /// Of a mask or a bias.
  Tensor pairs_of(const Tensor &x) const {
    const Tensor columns = x.shape()[1] > 1 ? queries_of(x) : x;
    return x.shape()[0] > 1 ? slice(columns, 0, first_key, end_key) : columns;
  }
};

/// Collects the gradient of the bias in the bias's own shape, so that a block's scores are not needed after it.
class BiasGradient {
 public:
  explicit BiasGradient(const AttentionCall &call) : bias_(call.bias) {}

  /// `of_scores` is [keys, queries, heads] for the block.
  void add(const Tensor &of_scores, const QueryBlock &block) {
    const Shape shape = bias_.shape();
    if (shape[0] == 1) return;
    const Tensor term = pad(sum_to(of_scores, shape), 0, block.first_key, shape[0] - block.end_key, 0);
    if (shape[1] > 1 || columns_.empty()) {
      columns_.push_back(term);
    } else {
      columns_[0] = ops::add(columns_[0], term);
    }
  }

  /// A bias that is the same for all keys does not change a softmax, so its gradient is 0.
  Tensor total() const { return columns_.empty() ? constant(bias_.device(), bias_.shape(), 0) : concat(columns_, 1); }

 private:
  const Tensor &bias_;
  std::vector<Tensor> columns_;  ///< One tensor for each block, or one in all if the queries share the bias.
};

class Blocks {
 public:
  explicit Blocks(const AttentionCall &call)
      : call_(call),
        key_heads_(call.k.shape()[1]),
        queries_(call.q.shape()[2]),
        keys_(call.k.shape()[2]),
        q_(by_head(call.q)),
        k_(by_head(call.k)),
        v_(by_head(call.v)) {
    if (call.dropout > 0) numbers_ = dropout_numbers(call);
    for (u32 first = 0; first < queries_; first += BLOCK) {
      const u32 end = first + std::min(BLOCK, queries_ - first);
      const std::int64_t shift = std::int64_t{keys_} - queries_;
      const auto within = [&](std::int64_t key) { return static_cast<u32>(std::clamp<std::int64_t>(key, 0, keys_)); };
      blocks_.push_back({first, end, is_limited(call.before) ? within(first + shift - call.before) : 0,
                         is_limited(call.after) ? within(end + shift + call.after) : keys_});
    }
  }

  AttentionResult forward() const {
    std::vector<Tensor> outputs, saved;
    for (const QueryBlock &block : blocks_) {
      const auto [top, share, weights] = softmax(scores(block, products(block, block.queries_of(q_))));
      const Tensor kept = drop(weights, block);
      saved.push_back(blocks_.size() == 1 ? weights : top);
      saved.push_back(blocks_.size() == 1 ? kept : share);
      outputs.push_back(by_position(rounded(matmul(block.keys_of(v_), kept))));
    }
    return {concat(outputs, 2), std::move(saved)};
  }

  /// `saved` is empty after a fused forward pass.
  AttentionGradients backward(std::span<const Tensor> saved, const Tensor &y, const Tensor &given,
                              const WantedGradients &wanted) const {
    const Tensor gy = by_head(given);
    // For each query, the sum over keys of weight times the weight's gradient.
    const Tensor mean = by_head(sum(mul(given, y), 0));
    std::vector<Tensor> gq;
    Tensor gk, gv;
    BiasGradient gbias(call_);
    for (std::size_t i = 0; i < blocks_.size(); ++i) {
      const QueryBlock &block = blocks_[i];
      const bool has_weights = blocks_.size() == 1 && !saved.empty();
      Tensor capped, weights, kept;
      if (!has_weights || call_.softcap > 0) {
        // A copy that waits for `mean`, or the planner would fuse this work into the forward pass and store it all.
        capped = products(block, rounded(map(Op::SELECT, 1.f, block.queries_of(q_), block.queries_of(mean))));
      }
      if (has_weights) {
        weights = saved[0];
        kept = saved[1];
      } else {
        const Tensor s = scores(block, capped);
        weights =
            saved.empty() ? softmax(s).weights : rounded(mul(map(Op::EXP, sub(s, saved[2 * i])), saved[2 * i + 1]));
        kept = drop(weights, block);
      }
      const Tensor g = block.queries_of(gy), g_kept = matmul(transposed(block.keys_of(v_)), g);
      const Tensor g_biased = sub(mul(kept, g_kept), mul(weights, block.queries_of(mean)));
      const Tensor g_scaled =
          call_.softcap > 0 ? map(Op::TANH_BACKWARD, g_biased, div(capped, call_.softcap)) : g_biased;
      const Tensor g_scores = rounded(mul(g_scaled, call_.scale));
      if (wanted.q) gq.push_back(by_position(cast(matmul(block.keys_of(k_), g_scores), *wanted.q)));
      if (wanted.k) add_to_keys(gk, matmul(block.queries_of(q_), transposed(g_scores)), block);
      if (wanted.v) add_to_keys(gv, matmul(g, transposed(kept)), block);
      if (wanted.bias) gbias.add(ungrouped(g_biased), block);
    }
    AttentionGradients gradients;
    if (wanted.q) gradients.q = concat(gq, 2);
    if (wanted.k) gradients.k = by_position(cast(gk, *wanted.k));
    if (wanted.v) gradients.v = by_position(cast(gv, *wanted.v));
    if (wanted.bias) gradients.bias = gbias.total();
    return gradients;
  }

 private:
  /// The weights are exp(scores - top) * share.
  struct Softmax {
    Tensor top, share, weights;
  };

  Softmax softmax(const Tensor &s) const {
    // The floors leave a row with any visible key alone, and give one without weights of 0.
    const Tensor top = map(Op::MAX, reduce(Op::MAX, s, 0), std::numeric_limits<float>::lowest());
    const Tensor powers = map(Op::EXP, sub(s, top));
    const Tensor share = div(1.f, map(Op::MAX, sum(powers, 0), 1.f));
    return {top, share, rounded(mul(powers, share))};
  }

  static bool is_limited(u32 reach) { return reach != plan::Attention::UNLIMITED; }
  /// What a product takes or attention gives has the type of the result.
  Tensor rounded(const Tensor &x) const { return cast(x, call_.type); }

  /// The heads on dim 2 as [sharers, heads of keys], and back.
  Tensor grouped(const Tensor &x) const {
    const Shape shape = x.shape();
    if (shape[2] == 1) return x;
    return reshape(x, Shape({shape[0], shape[1], shape[2] / key_heads_, key_heads_}, shape.batch()));
  }
  static Tensor ungrouped(const Tensor &x) {
    const Shape shape = x.shape();
    return reshape(x, Shape({shape[0], shape[1], shape[2] * shape[3]}, shape.batch()));
  }
  /// From [width, heads, length] to the form in which products take them, and back.
  Tensor by_head(const Tensor &x) const { return grouped(swap_axes(x, 1, 2)); }
  static Tensor by_position(const Tensor &x) { return swap_axes(ungrouped(x), 1, 2); }

  /// Of the block's keys and queries, scaled and soft-capped.
  Tensor products(const QueryBlock &block, const Tensor &queries) const {
    const Tensor s = mul(matmul(transposed(block.keys_of(k_)), queries), call_.scale);
    return call_.softcap > 0 ? mul(map(Op::TANH, div(s, call_.softcap)), call_.softcap) : s;
  }

  /// The products with their bias, and -infinity where hidden.
  Tensor scores(const QueryBlock &block, Tensor s) const {
    constexpr float HIDDEN = -std::numeric_limits<float>::infinity();
    if (call_.bias.valid()) s = add(s, grouped(block.pairs_of(call_.bias)));
    // Positions are compared as index codes, which cannot be added to; so each side counts from where it needs to.
    const auto counting = [&](u32 axis, u32 from) {
      const u32 end = from + s.shape()[axis];
      return slice(positions(s.device(), resized({}, axis, end), axis), axis, from, end);
    };
    const u32 own = block.first + (keys_ - queries_);
    if (is_limited(call_.after)) {
      s = select(map(Op::LESS_EQUAL, counting(0, block.first_key), counting(1, own + call_.after)), s, HIDDEN);
    }
    if (is_limited(call_.before)) {
      s = select(map(Op::LESS_EQUAL, counting(1, own), counting(0, block.first_key + call_.before)), s, HIDDEN);
    }
    if (call_.key_ranges.valid()) {
      const Tensor ranges = block.queries_of(call_.key_ranges), keys = counting(0, block.first_key);
      s = select(map(Op::LESS_EQUAL, slice(ranges, 0, 0, 1), keys), s, HIDDEN);
      s = select(map(Op::LESS, keys, slice(ranges, 0, 1, 2)), s, HIDDEN);
    }
    return call_.mask.valid() ? select(grouped(block.pairs_of(call_.mask)), s, HIDDEN) : s;
  }

  Tensor drop(const Tensor &weights, const QueryBlock &block) const {
    if (call_.dropout == 0) return weights;
    const Tensor of_keys = swap_axes(slice(numbers_.of_keys, 0, block.first_key, block.end_key), 2, 3);
    const Tensor is_kept = kept_by_dropout(grouped(block.queries_of(numbers_.of_queries)), of_keys, call_.dropout);
    return rounded(select(is_kept, mul(weights, plan::dropout_factor(call_.dropout)), 0.f));
  }

  /// `sum` reaches from the first key to no further than the block does.
  static void add_to_keys(Tensor &sum, const Tensor &of_sharers, const QueryBlock &block) {
    const Tensor term = pad(ops::sum(of_sharers, 2), 1, block.first_key, 0, 0);
    sum = sum.valid() ? add(term, pad(sum, 1, 0, block.end_key - sum.shape()[1], 0)) : term;
  }

  const AttentionCall &call_;
  u32 key_heads_, queries_, keys_;
  Tensor q_, k_, v_;
  DropoutNumbers numbers_;
  std::vector<QueryBlock> blocks_;
};

}  // namespace

AttentionResult composed_attention(const AttentionCall &call) {
  if (const std::optional<AttentionCall> padded = padded_to_capacity(call)) return {Blocks(*padded).forward().y, {}};
  return Blocks(with_zeros_in_padding(call)).forward();
}

AttentionGradients composed_attention_gradients(const AttentionCall &call, const AttentionResult &forward,
                                                const Tensor &gy, const WantedGradients &wanted) {
  return Blocks(with_zeros_in_padding(call)).backward(forward.saved, forward.y, gy, wanted);
}

}  // namespace primitiv::ops
