// One forward pass of a transformer over sequences that lie end to end, as the columns of one matrix. Only attention
// and the positions need to know where a sequence ends, so no work is spent on padding.
#pragma once

#include <algorithm>
#include <bit>
#include <numeric>

#include "primitiv/base/require.h"
#include "primitiv/functions/functions.h"
#include "primitiv/nn/key_value_cache.h"
#include "primitiv/nn/layers.h"
#include "primitiv/text/tokenizer.h"

namespace primitiv::models {

namespace F = functions;
using u32 = std::uint32_t;
using text::Ids;

/// The next of 16 sizes in each octave. Steps of such sizes share a few plans, and waste 2% of their work on average.
inline u32 bucket_size(u32 count) {
  const u32 step = std::max(std::bit_floor(count) / 16, 8U);
  return (count + step - 1) / step * step;
}

template <NodeOrTensor Var>
class Pass {
 public:
  /// Throws, naming `operation`, unless there are sequences and each has from 1 to `context` tokens. Sequences of
  /// different lengths are followed by filler, up to a `bucket_size`.
  Pass(const char *operation, const std::vector<Ids> &sequences, u32 context, Device &device) : device_(device) {
    PRIMITIV_REQUIRE(!sequences.empty(), "{}: there must be a sequence, got none", operation);
    for (const Ids &sequence : sequences) {
      PRIMITIV_REQUIRE(!sequence.empty() && sequence.size() <= context,
                       "{}: a sequence must have from 1 to {} tokens, got {}", operation, context, sequence.size());
      append(sequence);
    }
    tokens = ids.size();
    if (std::ranges::min(lengths) == std::ranges::max(lengths)) return;
    ids.resize(bucket_size(tokens), ids[0]);
    positions.resize(ids.size());
    packing_.emplace(std::vector<Ids>{lengths}, ids.size(), &device);
  }

  /// Makes the one sequence the continuation of the `earlier` tokens whose keys and values `cache` has for each layer.
  void continue_from(std::vector<nn::KeyValueCache> &cache, u32 earlier) {
    cache_ = &cache;
    for (u32 &position : positions) position += earlier;
  }

  Var input(const Shape &shape, const std::vector<float> &values) const {
    return F::input<Var>(shape, values, device_);
  }

  /// The vectors of the ids, as {width, columns}. The id `frozen` gets no gradient, as with PyTorch's padding_idx.
  Var look_up(nn::Embedding &table, const Ids &rows, std::optional<u32> frozen = {}) const {
    // Activations are float32 whatever the weights' type, unless both the weights and the products have 16 bits.
    const bool is_narrow = device_.precision() == Precision::BF16 && table.weight.type() == ElementType::BF16;
    const Var x = F::cast(table.lookup<Var>(rows, rows.size()), is_narrow ? ElementType::BF16 : ElementType::F32);
    if (std::same_as<Var, Tensor> || table.weight.frozen() || std::ranges::count(rows, frozen) == 0) return x;
    std::vector<float> is_frozen(rows.size());
    std::ranges::transform(rows, is_frozen.begin(), [&](u32 row) { return row == frozen ? 1.f : 0.f; });
    return F::where(input(x.shape().resize_dim(0, 1), is_frozen), F::stop_gradient(x), x);
  }

  /// Attention within each sequence. The layers must call it in their order, which finds each its cache.
  Var attend(const Var &q, const Var &new_k, const Var &new_v, F::AttentionOptions options) {
    if (!is_training) options.dropout = 0;
    std::pair<Var, Var> seen{new_k, new_v};
    if constexpr (std::same_as<Var, Tensor>) {
      if (cache_ != nullptr) {
        cache_->resize(std::max(cache_->size(), ++layers_));
        seen = (*cache_)[layers_ - 1].append(new_k, new_v);
      }
    }
    const auto &[k, v] = seen;
    if (packing_) options.packing = &*packing_;
    if (packing_ || lengths.size() == 1) return F::attention(q, k, v, options);
    const auto as_batch = [&](const Var &x) {
      return F::batch::from_dim(F::reshape(x, {x.shape()[0], lengths[0], static_cast<u32>(lengths.size())}), 2);
    };
    return F::reshape(F::batch::to_dim(F::attention(as_batch(q), as_batch(k), as_batch(v), options), 2), q.shape());
  }

  Var dropout(const Var &x, float rate) const { return is_training && rate > 0 ? F::dropout(x, rate, true) : x; }

  /// `layer(x)`, with activation checkpointing if that was asked for.
  template <typename Layer>
  Var run(const Layer &layer, const Var &x) const {
    return recomputes ? F::recompute(layer, x) : layer(x);
  }

  /// The columns of `x` with the given indices.
  Var select(const Var &x, const Ids &columns) const { return F::embedding(x, columns, columns.size()); }
  /// `x` without the filler's columns.
  Var without_filler(const Var &x) const { return tokens == ids.size() ? x : F::slice(x, 1, 0, tokens); }

  Ids ids, positions;  ///< For each column, its token and its place in its sequence.
  Ids lengths;         ///< Of the sequences.
  u32 tokens = 0;      ///< The number of columns before the filler.
  bool is_training = false, recomputes = false;

 private:
  void append(const Ids &sequence) {
    ids.insert(ids.end(), sequence.begin(), sequence.end());
    positions.resize(ids.size());
    std::iota(positions.end() - sequence.size(), positions.end(), 0);
    lengths.push_back(sequence.size());
  }

  Device &device_;
  std::optional<F::Packing> packing_;  ///< None if the sequences have one length, and so can be a batch.
  std::vector<nn::KeyValueCache> *cache_ = nullptr;
  std::size_t layers_ = 0;
};

}  // namespace primitiv::models
