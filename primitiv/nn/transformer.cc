#include "primitiv/nn/transformer.h"

#include "primitiv/base/require.h"
#include "primitiv/graph/apply.h"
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
    : out_proj(width, width, options.bias),
      options_{heads,          options.causal, options.dropout, 0, options.kv_heads > 0 ? options.kv_heads : heads,
               options.window, options.softcap},
      rotary_base_(options.rotary_base) {
  PRIMITIV_REQUIRE(heads > 0 && width % heads == 0,
                   "MultiHeadAttention: the heads must divide the width, got {} and {}", heads, width);
  PRIMITIV_REQUIRE(options.dropout >= 0 && options.dropout <= 1,
                   "MultiHeadAttention: the dropout rate must be in [0, 1], got {}", options.dropout);
  PRIMITIV_REQUIRE(options.softcap == 0 || (options.softcap > 0 && std::isnormal(options.softcap)),
                   "MultiHeadAttention: the soft cap must be 0, or positive and finite, got {}", options.softcap);
  PRIMITIV_REQUIRE(heads % options_.kv_heads == 0, "MultiHeadAttention: kv_heads must divide the heads, got {} and {}",
                   options.kv_heads, heads);
  PRIMITIV_REQUIRE(
      rotary_base_ == 0 || (rotary_base_ > 0 && std::isfinite(rotary_base_) && width / heads % 2 == 0),
      "MultiHeadAttention: rotary positions need a positive, finite base and heads of an even width, got {} and {}",
      rotary_base_, width / heads);
  const u32 rows = width + 2 * (width / heads * options_.kv_heads);
  add_new(*this, "in_proj_weight", in_proj_weight, {rows, width}, initializers::XavierUniform(), Layout::MATRIX);
  if (options.bias) {
    add_new(*this, "in_proj_bias", in_proj_bias, {rows}, initializers::Constant(0));
    out_proj.bias.init({width}, initializers::Constant(0));
  }
  add("out_proj", out_proj);
}

template <NodeOrTensor Var>
Var MultiHeadAttention::mix(const Var &q, const Var &k, const Var &v, const Var &mask, const Var &bias,
                            const F::Packing *packing) {
  F::AttentionOptions options = options_;
  options.packing = packing;
  if (!training()) options.dropout = 0;
  return out_proj(F::attention(q, k, v, options, mask, bias));
}

template <NodeOrTensor Var, typename Positions>
std::array<Var, 3> MultiHeadAttention::project(const Var &x, const Positions &positions) {
  const Var all = F::linear(x, parameter_like(x, in_proj_weight), parameter_like(x, in_proj_bias));
  const u32 rows = all.shape()[0], width = x.shape()[0], middle = (width + rows) / 2;
  std::array<Var, 3> qkv{F::slice(all, 0, 0, width), F::slice(all, 0, width, middle), F::slice(all, 0, middle, rows)};
  if (rotary_base_ == 0) return qkv;
  return {F::rotary(qkv[0], options_.heads, positions, rotary_base_),
          F::rotary(qkv[1], options_.kv_heads, positions, rotary_base_), qkv[2]};
}

template <NodeOrTensor Var>
Var MultiHeadAttention::operator()(const Var &x, const Var &mask) {
  return (*this)(x, mask, Var());
}

template <NodeOrTensor Var>
Var MultiHeadAttention::operator()(const Var &x, const std::type_identity_t<Var> &mask, const Var &bias) {
  const auto [q, k, v] = project(x, 0U);
  return mix(q, k, v, mask, bias);
}

template <NodeOrTensor Var>
Var MultiHeadAttention::operator()(const Var &x, const F::Packing &packing, const Var &bias) {
  const auto [q, k, v] = project(x, packing);
  return mix(q, k, v, Var(), bias, &packing);
}

// The cache changes only once nothing can throw.
Tensor MultiHeadAttention::operator()(const Tensor &x, KeyValueCache &cache, const Tensor &bias) {
  KeyValueCache longer = cache;
  longer.bind(*this);
  const auto [q, k, v] = project(x, cache.length());
  const auto [keys, values] = longer.append(k, v);
  Tensor y = mix(q, keys, values, Tensor(), bias);
  cache = std::move(longer);
  return y;
}

template <NodeOrTensor Var>
Var MultiHeadAttention::attend(const Var &x, const Var &memory, const Var &mask) {
  const Var weight = parameter_like(x, in_proj_weight), bias = parameter_like(x, in_proj_bias);
  const u32 width = weight.shape()[1];
  const auto projected = [&](const Var &from, u32 lower, u32 upper) {
    return F::linear(from, F::slice(weight, 0, lower, upper), bias.valid() ? F::slice(bias, 0, lower, upper) : bias);
  };
  const std::vector<Var> kv = F::split(projected(memory, width, weight.shape()[0]), 0, 2);
  return mix(projected(x, 0, width), kv[0], kv[1], mask, Var());
}

TransformerBlock::TransformerBlock(u32 width, u32 heads, const TransformerOptions &options)
    : self_attn(width, heads,
                {options.causal, options.dropout, options.bias, options.kv_heads, options.window, options.rotary_base,
                 options.softcap}),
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

template <NodeOrTensor Var, typename Attend>
Var TransformerBlock::pass(const Var &x, const Attend &attend) {
  const auto residual = [&](const Var &input, LayerNorm &norm, const auto &branch) {
    return options_.norm_first ? input + dropout_(branch(norm(input))) : norm(input + dropout_(branch(input)));
  };
  const Var mixed = residual(x, norm1, attend);
  return residual(mixed, norm2, [&](const Var &h) { return linear2(activate(options_.activation, linear1(h))); });
}

template <NodeOrTensor Var>
Var TransformerBlock::operator()(const Var &x, const Var &mask) {
  return (*this)(x, mask, Var());
}

template <NodeOrTensor Var>
Var TransformerBlock::operator()(const Var &x, const std::type_identity_t<Var> &mask, const Var &bias) {
  return pass(x, [&](const Var &h) { return self_attn(h, mask, bias); });
}

template <NodeOrTensor Var>
Var TransformerBlock::operator()(const Var &x, const F::Packing &packing, const Var &bias) {
  return pass(x, [&](const Var &h) { return self_attn(h, packing, bias); });
}

Tensor TransformerBlock::operator()(const Tensor &x, KeyValueCache &cache, const Tensor &bias) {
  return pass(x, [&](const Tensor &h) { return self_attn(h, cache, bias); });
}

#define DECLARE(V)                                                                     \
  template V MultiHeadAttention::operator()(const V &, const V &);                     \
  template V MultiHeadAttention::attend(const V &, const V &, const V &);              \
  template V MultiHeadAttention::operator()(const V &, const V &, const V &);          \
  template V TransformerBlock::operator()(const V &, const V &, const V &);            \
  template V MultiHeadAttention::operator()(const V &, const F::Packing &, const V &); \
  template V TransformerBlock::operator()(const V &, const F::Packing &, const V &);   \
  template V TransformerBlock::operator()(const V &, const V &);
PRIMITIV_INSTANTIATE(DECLARE)

}  // namespace primitiv::nn
