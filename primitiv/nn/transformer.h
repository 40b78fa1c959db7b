// Attention layers. Sequences are {width, length}, and masks are those of `functions::attention`.
#pragma once

#include <array>
#include <cstdint>

#include "primitiv/functions/attention.h"
#include "primitiv/nn/key_value_cache.h"
#include "primitiv/nn/layers.h"

namespace primitiv::nn {

struct MultiHeadAttentionOptions {
  bool causal = false;
  float dropout = 0;  ///< Of the attention weights, in training mode.
  bool bias = true;
  std::uint32_t kv_heads = 0, window = 0;  ///< As those of `functions::attention`.
  float rotary_base = 0;                   ///< Unless 0, self-attention's queries and keys get `functions::rotary`.
};

/// Projections around `functions::attention`. Throws unless `heads` divides `width`, and `kv_heads` divides that.
class MultiHeadAttention : public Model {
 public:
  MultiHeadAttention(std::uint32_t width, std::uint32_t heads, const MultiHeadAttentionOptions &options = {});
  /// `x` attends to itself.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const Var &mask = Var());
  /// With a bias on the scores. The mask may be `{}`.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const std::type_identity_t<Var> &mask, const Var &bias);
  /// `x` follows the positions in the cache, and joins them.
  Tensor operator()(const Tensor &x, KeyValueCache &cache, const Tensor &bias = Tensor());
  /// `x` attends to `memory`, which may have another length.
  template <NodeOrTensor Var>
  Var attend(const Var &x, const Var &memory, const Var &mask = Var());

  Parameter in_proj_weight,
      in_proj_bias;  ///< {3 * width, width} and {3 * width}: queries, keys, values. Fewer `kv_heads` take fewer rows.
  Linear out_proj;

 private:
  template <NodeOrTensor Var>
  Var mix(const Var &q, const Var &k, const Var &v, const Var &mask, const Var &bias);
  template <NodeOrTensor Var>
  std::array<Var, 3> project(const Var &x, std::uint32_t first_position);

  functions::AttentionOptions options_;
  float rotary_base_;
};

enum class Activation { RELU, GELU, GELU_TANH };

/// The defaults are those of GPT-2, but for `causal`.
struct TransformerOptions {
  bool causal = false;
  float dropout = 0;         ///< Of the attention weights and of both branches' results, in training mode.
  std::uint32_t hidden = 0;  ///< The width within the feed-forward branch; 0 means four times the block's.
  Activation activation = Activation::GELU_TANH;
  bool norm_first = true;  ///< Normalise what enters each branch, and not the sum after it.
  bool bias = true;
  std::uint32_t kv_heads = 0, window = 0;  ///< As those of `functions::attention`.
  float rotary_base = 0;                   ///< Unless 0, self-attention's queries and keys get `functions::rotary`.
};

/// Self-attention and a feed-forward network, each in a residual branch with layer normalisation. The members are
/// those of PyTorch's TransformerEncoderLayer.
class TransformerBlock : public Model {
 public:
  TransformerBlock(std::uint32_t width, std::uint32_t heads, const TransformerOptions &options = {});
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const Var &mask = Var());
  /// With a bias on the scores. The mask may be `{}`.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const std::type_identity_t<Var> &mask, const Var &bias);
  /// `x` follows the positions in the cache, and joins them.
  Tensor operator()(const Tensor &x, KeyValueCache &cache, const Tensor &bias = Tensor());

  MultiHeadAttention self_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2;

 private:
  template <NodeOrTensor Var, typename Attend>
  Var pass(const Var &x, const Attend &attend);

  Dropout dropout_;
  TransformerOptions options_;
};

}  // namespace primitiv::nn
