// What the definitions of functions share: common shape rules, and short forms for elementwise functions.
#pragma once

#include <algorithm>
#include <cmath>

#include "primitiv/autodiff/chain_rule.h"
#include "primitiv/base/require.h"
#include "primitiv/functions/conversion.h"
#include "primitiv/functions/elementwise.h"
#include "primitiv/functions/sources.h"
#include "primitiv/graph/function.h"

namespace primitiv::detail {

using ops::BATCH;
using ops::Op;
using ops::u32;

inline void check_dim(const char *name, u32 dim) {
  refuse_negative_dim(name, dim);
  PRIMITIV_REQUIRE(dim < Shape::MAX_DEPTH, "{}: dim must be below {}, got {}", name, Shape::MAX_DEPTH, dim);
}

inline void check_eps(const char *name, float eps) {
  PRIMITIV_REQUIRE(eps >= 0 && std::isfinite(eps), "{}: eps must be 0 or more, and finite, got {}", name, eps);
}

/// The batch rule: the larger of two batches that are equal or 1.
inline u32 common_batch(const char *name, const Shape &a, const Shape &b) {
  PRIMITIV_REQUIRE(a.has_compatible_batch(b), "{}: batches must be equal or 1, got {} and {}", name, a.to_string(),
                   b.to_string());
  return std::max(a.batch(), b.batch());
}

/// Whether each dim of `x` is that of `to`, or 1.
inline bool stretches(const Shape &x, const Shape &to) {
  for (u32 dim = 0; dim < x.depth(); ++dim) {
    if (x[dim] != 1 && x[dim] != to[dim]) return false;
  }
  return true;
}

inline Shape elementwise_shape(const char *name, const Shape &a, const Shape &b) {
  if (a == b) return a;
  PRIMITIV_REQUIRE(stretches(a, b) || stretches(b, a),
                   "{}: dims must be equal, or those of one operand 1 where they differ, got {} and {}; if both are "
                   "meant to stretch, call broadcast on one",
                   name, a.to_string(), b.to_string());
  return (stretches(a, b) ? b : a).resize_batch(common_batch(name, a, b));
}

/// The shape of what `ids` pick along `dim`, one for each sample.
inline Shape picked_shape(const char *name, const Shape &x, const std::vector<u32> &ids, u32 dim) {
  check_dim(name, dim);
  PRIMITIV_REQUIRE(!ids.empty(), "{}: there must be at least one id", name);
  PRIMITIV_REQUIRE(ids.size() == 1 || !x.has_batch() || ids.size() == x.batch(),
                   "{}: there must be one id, or one for each sample, got {} for {}", name, ids.size(), x.to_string());
  for (const u32 id : ids) {
    PRIMITIV_REQUIRE(id < x[dim], "{}: ids must be below {}, the size of dim {} of {}, got {}", name, x[dim], dim,
                     x.to_string(), id);
  }
  return x.resize_dim(dim, 1).resize_batch(std::max(x.batch(), static_cast<u32>(ids.size())));
}

/// `k` in the form, the graph and the device of `x`.
template <NodeOrTensor Var>
Var constant_beside(const Var &x, float k, const Shape &shape = {}) {
  if constexpr (std::same_as<Var, Node>) {
    return functions::constant_node(shape, k, &x.device(), &x.graph());
  } else {
    return functions::constant_tensor(shape, k, &x.device());
  }
}

/// A tensor in the form and the graph of `x`.
inline Node input_beside(const Node &x, const Tensor &value) { return functions::input_node(value, &x.graph()); }
inline Tensor input_beside(const Tensor & /*x*/, const Tensor &value) { return value; }

/// `weight` times `x`, where a weight of 0 gives 0 even for an infinity or a NaN.
inline Tensor weigh(ops::Argument weight, const Tensor &x) { return ops::map(Op::WEIGH, weight, x); }

/// One index code for each sample.
inline Tensor sample_indices(Device &device, std::span<const u32> ids) {
  return ops::indices(device, Shape({}, static_cast<u32>(ids.size())), ids);
}

/// For an operation along `axis`, which keeps samples apart unless that is the batch.
template <typename... Settings>
Batching by_sample_along(u32 axis, Settings... settings) {
  return axis == BATCH ? Batching() : by_sample(axis, settings...);
}

/// The ids that a function looks up, one for each sample.
class SampleIds {
 public:
  explicit SampleIds(const std::vector<u32> &ids) : ids_(ids.begin(), ids.end()) {}

  /// As `by_sample`, if there is one id.
  static Batching batching(const std::vector<u32> &ids, u32 dim) {
    if (ids.size() != 1) return {};
    Batching one = by_sample(dim);
    one.id = ids[0];
    return one;
  }
  Tensor codes(const Forward &f) const { return sample_indices(f.x(0).device(), f.ids.empty() ? ids_ : f.ids); }

 private:
  std::vector<u32, Recycling<u32>> ids_;
};

/// The backward function of `ops::matmul`. The right operand comes first, so that a weight on the left is read for the
/// last time before its gradient is made, and can be updated in place.
inline void matmul_backward(Backward &b) {
  if (b.wants(1)) b.gx(1).add_outer(ops::swap_axes(b.x(0), 0, 1), ops::swap_axes(b.gy(), 0, 1));
  if (b.wants(0)) b.gx(0).add_outer(b.gy(), b.x(1), ops::is_transposed(b.x(0)));
}

/// `compose(x)`, which calls several public functions, with its result rounded once.
template <NodeOrTensor Var, typename Compose>
Var in_float32(const char *name, const Var &x, const Compose &compose) {
  const Type type = TypeInference({}).add(typing_of(x)).result(name, x.device()).type;
  if (type == Type::F32) return compose(x);
  return functions::cast(compose(functions::cast(x, ElementType::F32)), element_type(type));
}

/// A function of one Var with its shape. `value` is an Op or takes x; `gradient` takes a Backward and returns x's.
/// If they capture anything, `batching` must list it.
template <NodeOrTensor Var, typename ValueFn, typename GradientFn>
Var unary(const char *name, const Var &x, u32 keep, ValueFn value, GradientFn gradient, Batching batching = {},
          Promotion gives = Promotion::WIDEST) {
  if constexpr ((std::same_as<ValueFn, Op> || std::is_empty_v<ValueFn>)&&std::is_empty_v<GradientFn>)
    batching = by_sample();
  const auto forward = [value](Forward &f) {
    if constexpr (std::same_as<ValueFn, Op>) {
      return ops::map(value, f.x(0));
    } else {
      return value(f.x(0));
    }
  };
  return apply<Var>({name, x.shape(), keep, {gives}, batching}, {&x}, forward,
                    [gradient](Backward &b) { b.gx(0).add(gradient(b)); });
}

/// A function of two operands that is a row of the scalar-op table. `keep` names what its chain rule reads.
struct BinaryRule {
  const char *name;
  Op op;
  u32 keep;
};

template <NodeOrTensor Var>
Var binary(const BinaryRule &rule, const Var &a, const Var &b) {
  return apply<Var>(
      {rule.name,
       elementwise_shape(rule.name, a.shape(), b.shape()),
       rule.keep,
       {rule.keep == NO_GRADIENT ? Promotion::COMPARISON : Promotion::WIDEST},
       {rule.op == Op::ADD ? Batching::Kind::ADDITION : Batching::Kind::BY_SAMPLE}},
      {&a, &b}, [&rule](Forward &f) { return ops::map(rule.op, f.x(0), f.x(1)); },
      [&rule](Backward &back) {
        for (const u32 side : {0, 1}) {
          if (back.wants(side))
            back.gx(side).add(ops::chain_rule(rule.op, side, {back.y(), back.gy(), back.x(0), back.x(1)}));
        }
      });
}

/// The rule with `x` on `side` and a number on the other.
template <NodeOrTensor Var>
Var binary(const BinaryRule &rule, u32 side, const Var &x, float k) {
  const auto operand = [side, k](u32 i, const Tensor &own) {
    return i == side ? ops::Argument(own) : ops::Argument(k);
  };
  const u32 keep = (rule.keep & (KEEP_Y | NO_GRADIENT)) | ((rule.keep & KEEP_X) != 0 ? KEEP_X : KEEP_NONE);
  return unary(
      rule.name, x, keep,
      [&rule, operand](const Tensor &own) { return ops::map(rule.op, operand(0, own), operand(1, own)); },
      [&rule, side, operand](Backward &b) {
        return ops::chain_rule(rule.op, side, {b.y(), b.gy(), operand(0, b.x(0)), operand(1, b.x(0))});
      },
      by_sample(side, k));
}

}  // namespace primitiv::detail

/// Defines the three forms of a binary function, for Node and Tensor, from a BinaryRule that is never destroyed.
// clang-format off
#define PRIMITIV_DEFINE_BINARY(name, rule)                                                                \
  template <NodeOrTensor Var> Var name(const Var &a, const Var &b) { return detail::binary(rule, a, b); } \
  template <NodeOrTensor Var> Var name(const Var &a, float b) { return detail::binary(rule, 0, a, b); }   \
  template <NodeOrTensor Var> Var name(float a, const Var &b) { return detail::binary(rule, 1, b, a); }   \
  template Node name(const Node &, const Node &);                                                         \
  template Node name(const Node &, float);                                                                \
  template Node name(float, const Node &);                                                                \
  template Tensor name(const Tensor &, const Tensor &);                                                   \
  template Tensor name(const Tensor &, float);                                                            \
  template Tensor name(float, const Tensor &);

/// Instantiates `Var name(const Var &, further parameters)` for Node and Tensor.
#define PRIMITIV_FOR_BOTH(name, ...)                           \
  template Node name(const Node & __VA_OPT__(,) __VA_ARGS__);  \
  template Tensor name(const Tensor & __VA_OPT__(,) __VA_ARGS__);

/// Defines a function that is one row of the scalar-op table. `keep` names what its chain rule reads.
#define PRIMITIV_DEFINE_UNARY(name, op, keep)                                   \
  template <NodeOrTensor Var> Var name(const Var &x) {                          \
    return detail::unary(#name, x, keep, ops::Op::op, [](detail::Backward &b) { \
      return ops::chain_rule(ops::Op::op, 0, {b.y(), b.gy(), b.x(0)});          \
    });                                                                         \
  }                                                                             \
  PRIMITIV_FOR_BOTH(name)
// clang-format on
