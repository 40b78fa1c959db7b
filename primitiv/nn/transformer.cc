#include "primitiv/nn/transformer.h"

#include "primitiv/base/require.h"
#include "primitiv/core/function.h"
#include "primitiv/nn/members.h"

namespace primitiv::nn {
namespace {

template <NodeOrTensor Var>
Var activate(Activation activation, const Var &x) {
  if (activation == Activation::RELU) return F::relu(x);
  return activation == Activation::GELU ? F::gelu(x) : F::gelu_tanh(x);
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(u32 width, u32 heads, const MultiHeadAttentionOptions &options)
    : out_proj(width, width, options.bias), options_{heads, options.causal, options.dropout} {
  PRIMITIV_REQUIRE(heads > 0 && width % heads == 0,
                   "MultiHeadAttention: the heads must divide the width, got {} and {}", heads, width);
  PRIMITIV_REQUIRE(options.dropout >= 0 && options.dropout <= 1,
                   "MultiHeadAttention: the dropout rate must be in [0, 1], got {}", options.dropout);
  add_new(*this, "in_proj_weight", in_proj_weight, {3 * width, width}, initializers::XavierUniform(), Layout::MATRIX);
  if (options.bias) {
    add_new(*this, "in_proj_bias", in_proj_bias, {3 * width}, initializers::Constant(0));
    out_proj.bias.init({width}, initializers::Constant(0));
  }
  add("out_proj", out_proj);
}

template <NodeOrTensor Var>
Var MultiHeadAttention::mix(const Var &q, const Var &k, const Var &v, const Var &mask) {
  F::AttentionOptions options = options_;
  if (!training()) options.dropout = 0;
  return out_proj(F::attention(q, k, v, options, mask));
}

template <NodeOrTensor Var>
Var MultiHeadAttention::operator()(const Var &x, const Var &mask) {
  const std::vector<Var> qkv = F::split(F::linear(x, beside(x, in_proj_weight), beside(x, in_proj_bias)), 0, 3);
  return mix(qkv[0], qkv[1], qkv[2], mask);
}

template <NodeOrTensor Var>
Var MultiHeadAttention::attend(const Var &x, const Var &memory, const Var &mask) {
  const Var weight = beside(x, in_proj_weight), bias = beside(x, in_proj_bias);
  const u32 width = weight.shape()[1];
  const auto project = [&](const Var &from, u32 lower, u32 upper) {
    return F::linear(from, F::slice(weight, 0, lower, upper), bias.valid() ? F::slice(bias, 0, lower, upper) : bias);
  };
  const std::vector<Var> kv = F::split(project(memory, width, 3 * width), 0, 2);
  return mix(project(x, 0, width), kv[0], kv[1], mask);
}

TransformerBlock::TransformerBlock(u32 width, u32 heads, const TransformerOptions &options)
    : self_attn(width, heads, {options.causal, options.dropout, options.bias}),
      linear1(width, options.hidden > 0 ? options.hidden : 4 * width, options.bias),
      linear2(linear1.weight.shape()[0], width, options.bias),
      norm1(width, options.bias),
      norm2(width, options.bias),
      dropout_(options.dropout),
      options_(options) {
  const Activation activation = options.activation;
  PRIMITIV_REQUIRE(
      activation == Activation::RELU || activation == Activation::GELU || activation == Activation::GELU_TANH,
      "TransformerBlock: the activation must be one of Activation's, got {}", static_cast<int>(activation));
  add("self_attn", self_attn);
  add("linear1", linear1);
  add("linear2", linear2);
  add("norm1", norm1);
  add("norm2", norm2);
  add("dropout", dropout_);
}

template <NodeOrTensor Var>
Var TransformerBlock::operator()(const Var &x, const Var &mask) {
  const auto residual = [&](const Var &input, LayerNorm &norm, const auto &branch) {
    return options_.norm_first ? input + dropout_(branch(norm(input))) : norm(input + dropout_(branch(input)));
  };
  const Var mixed = residual(x, norm1, [&](const Var &h) { return self_attn(h, mask); });
  return residual(mixed, norm2, [&](const Var &h) { return linear2(activate(options_.activation, linear1(h))); });
}

#define DECLARE(V)                                                        \
  template V MultiHeadAttention::operator()(const V &, const V &);        \
  template V MultiHeadAttention::attend(const V &, const V &, const V &); \
  template V TransformerBlock::operator()(const V &, const V &);
PRIMITIV_INSTANTIATE(DECLARE)

}  // namespace primitiv::nn
