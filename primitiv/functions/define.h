// What the definitions of functions share: common shape rules, and short forms for elementwise functions.
#pragma once

#include <algorithm>
#include <cmath>

#include "primitiv/autodiff/elementwise.h"
#include "primitiv/base/require.h"
#include "primitiv/functions/conversion.h"
#include "primitiv/functions/elementwise.h"
#include "primitiv/functions/sources.h"
#include "primitiv/graph/apply.h"

namespace primitiv::detail {

using ops::BATCH;
using ops::Op;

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

/// `compose(x)`, which calls several public functions, with its result rounded once.
template <NodeOrTensor Var, typename Compose>
Var in_float32(const char *name, const Var &x, const Compose &compose) {
  const Type type = TypeInference({}).add(typing_of(x)).result(name, x.device()).type;
  if (type == Type::F32) return compose(x);
  return functions::cast(compose(functions::cast(x, ElementType::F32)), element_type(type));
}

/// A function of one Var whose result has its shape.
template <NodeOrTensor Var, autodiff::Operation Operation>
Var unary(const char *name, const Var &x, Operation operation, Promotion promotion = Promotion::WIDEST) {
  return apply<Var>({name, x.shape(), {promotion}}, std::move(operation), {&x});
}

/// A row of the table of scalar operations, with two operands.
template <NodeOrTensor Var>
Var binary(const char *name, Op op, const Var &a, const Var &b) {
  const bool compares = !autodiff::needs_of(op).is_differentiable;
  const TypeRule types{compares ? Promotion::COMPARISON : Promotion::WIDEST};
  return apply<Var>({name, elementwise_shape(name, a.shape(), b.shape()), types}, autodiff::Map{op}, {&a, &b});
}

}  // namespace primitiv::detail

// clang-format off

/// Instantiates `Var name(const Var &, further parameters)` for Node and Tensor.
#define PRIMITIV_FOR_BOTH(name, ...)                           \
  template Node name(const Node & __VA_OPT__(,) __VA_ARGS__);  \
  template Tensor name(const Tensor & __VA_OPT__(,) __VA_ARGS__);

/// Instantiates `Var name(const Var &, const Var &, further parameters)` likewise.
#define PRIMITIV_FOR_BOTH_2(name, ...)                                      \
  template Node name(const Node &, const Node & __VA_OPT__(,) __VA_ARGS__); \
  template Tensor name(const Tensor &, const Tensor & __VA_OPT__(,) __VA_ARGS__);

/// Defines a function that is a row of the table of scalar operations, with one operand.
#define PRIMITIV_DEFINE_UNARY(name, op)                         \
  template <NodeOrTensor Var> Var name(const Var &x) {          \
    return detail::unary(#name, x, autodiff::Map{ops::Op::op}); \
  }                                                             \
  PRIMITIV_FOR_BOTH(name)

/// The same for two operands, of which either may be a number.
#define PRIMITIV_DEFINE_BINARY(name, op)                                        \
  template <NodeOrTensor Var> Var name(const Var &a, const Var &b) {            \
    return detail::binary(#name, ops::Op::op, a, b);                            \
  }                                                                             \
  template <NodeOrTensor Var> Var name(const Var &a, float b) {                 \
    return detail::unary(#name, a, autodiff::MapWithNumber{ops::Op::op, 0, b}); \
  }                                                                             \
  template <NodeOrTensor Var> Var name(float a, const Var &b) {                 \
    return detail::unary(#name, b, autodiff::MapWithNumber{ops::Op::op, 1, a}); \
  }                                                                             \
  PRIMITIV_FOR_BOTH_2(name)                                                     \
  PRIMITIV_FOR_BOTH(name, float)                                                \
  template Node name(float, const Node &);                                      \
  template Tensor name(float, const Tensor &);

// clang-format on
