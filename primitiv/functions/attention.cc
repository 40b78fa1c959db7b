#include "primitiv/functions/attention.h"

#include <cmath>

#include "primitiv/autodiff/attention.h"
#include "primitiv/functions/define.h"

namespace primitiv::functions {
namespace {

using namespace detail;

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
  PRIMITIV_REQUIRE(options.softcap == 0 || (options.softcap > 0 && std::isnormal(options.softcap)),
                   "attention: the soft cap must be 0, or positive and finite, got {}", options.softcap);
  const Shape shape({v[0] / key_heads, heads, q[1]}, common_batch("attention", q, k));
  return Shape({shape[0] * heads, q[1]}, common_batch("attention", shape, v));
}

/// The shape of sequences {width, length} with the batch that they have in common with their packing.
Shape packed_shape(const char *name, const Shape &x, const Packing &packing) {
  const Shape packed = packing.positions().shape();
  PRIMITIV_REQUIRE(x[1] == packed[1], "{}: packed sequences must have the packing's length, {}, got {}", name,
                   packed[1], x.to_string());
  return x.resize_batch(common_batch(name, x, packed));
}

void check_rotary(const Shape &x, u32 heads, float base) {
  PRIMITIV_REQUIRE(x.is_matrix() && heads > 0 && x[0] % (2ULL * heads) == 0,
                   "rotary: needs [width,length] with an even width for each head, got {} and {} heads", x.to_string(),
                   heads);
  PRIMITIV_REQUIRE(base > 0 && std::isfinite(base), "rotary: the base must be positive and finite, got {}", base);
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
  Var bounds;
  if (options.packing != nullptr) {
    packed_shape("attention", k.shape(), *options.packing);
    shape = packed_shape("attention", shape, *options.packing);
    bounds = input_beside(q, options.packing->bounds());
    arguments.push_back(&bounds);
  }
  const u32 head_width = q.shape()[0] / options.heads;
  if (options.scale == 0) options.scale = 1 / std::sqrt(static_cast<float>(head_width));
  const autodiff::Attention operation{options.heads, options.kv_heads, options.causal,  options.window,
                                      options.scale, options.softcap,  options.dropout, mask.valid(),
                                      bias.valid(),  bounds.valid()};
  Var result;
  apply_into<Var>({&result, 1}, {"attention", shape, {Promotion::PRODUCT, 3}}, operation, arguments);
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

template <NodeOrTensor Var>
Var rotary(const Var &x, u32 heads, u32 first_position, float base) {
  check_rotary(x.shape(), heads, base);
  return unary("rotary", x, autodiff::Rotary{heads, first_position, base});
}
PRIMITIV_FOR_BOTH(rotary, u32, u32, float)

template <NodeOrTensor Var>
Var rotary(const Var &x, u32 heads, const Packing &packing, float base) {
  check_rotary(x.shape(), heads, base);
  const Shape shape = packed_shape("rotary", x.shape(), packing);
  const Var positions = input_beside(x, packing.positions());
  return apply<Var>({"rotary", shape, {Promotion::WIDEST, 1}}, autodiff::RotaryAt{heads, base}, {&x, &positions});
}
PRIMITIV_FOR_BOTH(rotary, u32, const Packing &, float)

}  // namespace primitiv::functions
