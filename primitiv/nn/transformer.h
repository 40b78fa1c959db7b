// Attention layers. Sequences are {width, length}, and masks are those of `functions::attention`.
#pragma once

#include <array>
#include <cstdint>

#include "primitiv/functions/attention.h"
#include "primitiv/nn/key_value_cache.h"
#include "primitiv/nn/layers.h"

namespace primitiv::nn {

/// The settings of MultiHeadAttention.
struct MultiHeadAttentionOptions {
  bool causal = false;         ///< Whether each position sees only itself and those before it.
  float dropout = 0;           ///< The rate of dropout on the attention weights, in training mode.
  bool bias = true;            ///< Whether the projections have biases.
  std::uint32_t kv_heads = 0;  ///< The number of key and value heads; 0 means one for each query head.
  std::uint32_t window = 0;    ///< Unless 0, the width of the sliding window, as in `functions::attention`.
  float rotary_base = 0;       ///< Unless 0, the base of `functions::rotary` in self-attention.
  float softcap = 0;           ///< Unless 0, the soft cap on the scores, as in `functions::attention`.
};

/// Multi-head attention: `functions::attention` between projections of its inputs and of its result.
class PRIMITIV_API MultiHeadAttention : public Model {
 public:
  /// Throws unless `heads` divides `width`, and `kv_heads` divides `heads`.
  MultiHeadAttention(std::uint32_t width, std::uint32_t heads, const MultiHeadAttentionOptions &options = {});
  /// Self-attention over `x` {width, length}, which keeps its shape. The mask is that of `functions::attention`.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const Var &mask = Var());
  /// Self-attention with a bias on the scores. The mask may be `{}`.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const std::type_identity_t<Var> &mask, const Var &bias);
  /// Self-attention within each of the sequences that are packed in `x`. Rotary positions start at 0 in each.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const functions::Packing &packing, const Var &bias = Var());
  /// Self-attention for generation: `x` holds the positions after those in the cache, and is appended to it.
  Tensor operator()(const Tensor &x, KeyValueCache &cache, const Tensor &bias = Tensor());
  PRIMITIV_REFUSE_MIXING(operator());
  /// Cross-attention from `x` to `memory`, which may have another length. The result has the shape of `x`.
  template <NodeOrTensor Var>
  Var attend(const Var &x, const Var &memory, const Var &mask = Var());
  PRIMITIV_REFUSE_MIXING(attend);

  /// The projections to queries, keys and values, one above the other: {3 * width, width}. Fewer `kv_heads` take fewer
  /// rows.
  Parameter in_proj_weight;
  Parameter in_proj_bias;  ///< A number for each of those rows, or invalid without biases.
  Linear out_proj;         ///< The projection of the result.

 private:
  template <NodeOrTensor Var>
  Var mix(const Var &q, const Var &k, const Var &v, const Var &mask, const Var &bias,
          const functions::Packing *packing = nullptr);
  /// `positions` is the first position or a Packing.
  template <NodeOrTensor Var, typename Positions>
  std::array<Var, 3> project(const Var &x, const Positions &positions);

  functions::AttentionOptions options_;
  float rotary_base_;
};

/// The activation function of a TransformerBlock's feed-forward network.
enum class Activation {
  RELU,       ///< `functions::relu`.
  GELU,       ///< `functions::gelu`.
  GELU_TANH,  ///< `functions::gelu_tanh`.
};

/// The settings of TransformerBlock. The defaults are those of GPT-2, except for `causal`.
struct TransformerOptions {
  bool causal = false;  ///< Whether each position sees only itself and those before it.
  /// The rate of dropout on the attention weights and on the results of both branches, in training mode.
  float dropout = 0;
  /// The width within the feed-forward network; 0 means four times the block's width.
  std::uint32_t hidden = 0;
  Activation activation = Activation::GELU_TANH;  ///< Of the feed-forward network.
  bool norm_first = true;      ///< Whether to normalise what enters each branch (pre-norm), or the sum after it.
  bool bias = true;            ///< Whether the layers have biases.
  std::uint32_t kv_heads = 0;  ///< The number of key and value heads; 0 means one for each query head.
  std::uint32_t window = 0;    ///< Unless 0, the width of the sliding window, as in `functions::attention`.
  float rotary_base = 0;       ///< Unless 0, the base of `functions::rotary` in self-attention.
  float softcap = 0;           ///< Unless 0, the soft cap on the scores, as in `functions::attention`.
};

/// Self-attention and a feed-forward network, each in a residual branch with layer normalisation. The members are
/// those of PyTorch's TransformerEncoderLayer.
class PRIMITIV_API TransformerBlock : public Model {
 public:
  /// Throws unless `heads` divides `width`, and `kv_heads` divides `heads`.
  TransformerBlock(std::uint32_t width, std::uint32_t heads, const TransformerOptions &options = {});
  /// Transforms `x` {width, length}, and keeps its shape. The mask is that of `functions::attention`.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const Var &mask = Var());
  /// The same with a bias on the attention scores. The mask may be `{}`.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const std::type_identity_t<Var> &mask, const Var &bias);
  /// The same for each of the sequences that are packed in `x`, which do not see each other.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const functions::Packing &packing, const Var &bias = Var());
  /// For generation: `x` holds the positions after those in the cache, and is appended to it.
  Tensor operator()(const Tensor &x, KeyValueCache &cache, const Tensor &bias = Tensor());
  PRIMITIV_REFUSE_MIXING(operator());

  MultiHeadAttention self_attn;  ///< The attention branch.
  Linear linear1;                ///< The first layer of the feed-forward branch.
  Linear linear2;                ///< The second layer of the feed-forward branch.
  LayerNorm norm1;               ///< The normalisation of the attention branch.
  LayerNorm norm2;               ///< The normalisation of the feed-forward branch.

 private:
  template <NodeOrTensor Var, typename Attend>
  Var pass(const Var &x, const Attend &attend);

  Dropout dropout_;
  TransformerOptions options_;
};

}  // namespace primitiv::nn
