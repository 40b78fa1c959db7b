// Attention layers. Sequences are {width, length}, and masks are those of `functions::attention`.
#pragma once

#include <cstdint>

#include "primitiv/functions/attention.h"
#include "primitiv/nn/layers.h"

namespace primitiv::nn {

struct MultiHeadAttentionOptions {
  bool causal = false;
  float dropout = 0;  ///< Of the attention weights, in training mode.
  bool bias = true;
};

/// Projections around `functions::attention`. Throws unless `heads` divides `width`.
class MultiHeadAttention : public Model {
 public:
  MultiHeadAttention(std::uint32_t width, std::uint32_t heads, const MultiHeadAttentionOptions &options = {});
  /// `x` attends to itself.
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const Var &mask = Var());
  /// `x` attends to `memory`, which may have another length.
  template <NodeOrTensor Var>
  Var attend(const Var &x, const Var &memory, const Var &mask = Var());

  Parameter in_proj_weight, in_proj_bias;  ///< {3 * width, width} and {3 * width}: queries, keys, values.
  Linear out_proj;

 private:
  template <NodeOrTensor Var>
  Var mix(const Var &q, const Var &k, const Var &v, const Var &mask);

  functions::AttentionOptions options_;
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
};

/// Self-attention and a feed-forward network, each in a residual branch with layer normalisation. The members are
/// those of PyTorch's TransformerEncoderLayer.
class TransformerBlock : public Model {
 public:
  TransformerBlock(std::uint32_t width, std::uint32_t heads, const TransformerOptions &options = {});
  template <NodeOrTensor Var>
  Var operator()(const Var &x, const Var &mask = Var());

  MultiHeadAttention self_attn;
  Linear linear1, linear2;
  LayerNorm norm1, norm2;

 private:
  Dropout dropout_;
  TransformerOptions options_;
};

}  // namespace primitiv::nn
