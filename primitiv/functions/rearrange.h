// Functions that move elements without changing them. A dim beyond the depth has size 1; a negative one throws, and so
// does one from 8 on, except in `flip`, `slice` and a Tensor's `split`.
#pragma once

#include <initializer_list>

#include "primitiv/functions/containers.h"

namespace primitiv::functions {

// clang-format off

/// The range [lower, upper) of `dim`; throws if it is empty or too long.
template <NodeOrTensor Var>
PRIMITIV_API Var slice(const Var &x, std::uint32_t dim, std::uint32_t lower, std::uint32_t upper);
/// n equal parts of `dim`; throws unless n divides it.
template <NodeOrTensor Var> PRIMITIV_API std::vector<Var> split(const Var &x, std::uint32_t dim, std::uint32_t n);

/// The values joined along `dim`. Throws if there are none, if their other dims differ, or unless their batch sizes are
/// equal or 1.
template <NodeOrTensor Var> PRIMITIV_API Var concat(const std::vector<const Var *> &xs, std::uint32_t dim);
template <NodeOrTensor Var> Var concat(const std::vector<Var> &xs, std::uint32_t dim) {
  return concat(detail::pointers_to(xs), dim);
}
template <NodeOrTensor Var> Var concat(std::initializer_list<Var> xs, std::uint32_t dim) {
  return concat(detail::pointers_to(xs), dim);
}
template <NodeOrTensor Var> Var concat(std::initializer_list<const Var *> xs, std::uint32_t dim) {
  return concat(detail::pointers_to(xs), dim);
}
template <typename Container> requires detail::VarContainer<Container>
detail::VarOf<Container> concat(const Container &xs, std::uint32_t dim) { return concat(detail::pointers_to(xs), dim); }
PRIMITIV_REFUSE_MIXED_LIST(concat, std::uint32_t);

/// The same elements under other dims; throws if the volumes differ or the new batch is neither 1 nor x's.
template <NodeOrTensor Var> PRIMITIV_API Var reshape(const Var &x, const Shape &shape);
/// Each sample's elements as a column vector, in storage order.
template <NodeOrTensor Var> PRIMITIV_API Var flatten(const Var &x);
/// The transpose of each sample, {x[1], x[0]}. Throws if the depth exceeds 2.
template <NodeOrTensor Var> PRIMITIV_API Var transpose(const Var &x);
/// `x` with its elements in reverse order along `dim`.
template <NodeOrTensor Var> PRIMITIV_API Var flip(const Var &x, std::uint32_t dim);
/// Dim i of the result is dim perm[i] of x; throws unless that is a permutation of at least x's dims and at most 8.
template <NodeOrTensor Var> PRIMITIV_API Var permute_dims(const Var &x, const std::vector<std::uint32_t> &perm);
template <NodeOrTensor Var> Var permute_dims(const Var &x, std::initializer_list<std::uint32_t> perm) {
  return permute_dims(x, std::vector<std::uint32_t>(perm));
}
/// `x` repeated `size` times along `dim`. Throws unless x[dim] is 1 and size at least 1.
template <NodeOrTensor Var> PRIMITIV_API Var broadcast(const Var &x, std::uint32_t dim, std::uint32_t size);
/// `x` with `before` and `after` elements of `value` around it along `dim`.
template <NodeOrTensor Var>
PRIMITIV_API Var pad(const Var &x, std::uint32_t dim, std::uint32_t before, std::uint32_t after, float value = 0);

namespace batch {

/// The samples in the range [lower, upper). Throws if it is empty or too long.
template <NodeOrTensor Var> PRIMITIV_API Var slice(const Var &x, std::uint32_t lower, std::uint32_t upper);
/// n batches of equal size. Throws unless n divides the batch size.
template <NodeOrTensor Var> PRIMITIV_API std::vector<Var> split(const Var &x, std::uint32_t n);
/// One sample, which has the samples of `x` along `dim`. Throws unless x[dim] is 1.
template <NodeOrTensor Var> PRIMITIV_API Var to_dim(const Var &x, std::uint32_t dim);
/// A sample for each index along `dim`, which becomes 1. Throws unless the batch size of `x` is 1.
template <NodeOrTensor Var> PRIMITIV_API Var from_dim(const Var &x, std::uint32_t dim);

/// The samples of all values in one batch. Throws if there are none, or if their dims differ.
template <NodeOrTensor Var> PRIMITIV_API Var concat(const std::vector<const Var *> &xs);
template <NodeOrTensor Var> Var concat(const std::vector<Var> &xs) { return concat(detail::pointers_to(xs)); }
template <NodeOrTensor Var> Var concat(std::initializer_list<Var> xs) { return concat(detail::pointers_to(xs)); }
template <NodeOrTensor Var> Var concat(std::initializer_list<const Var *> xs) {
  return concat(detail::pointers_to(xs));
}
template <typename Container> requires detail::VarContainer<Container>
detail::VarOf<Container> concat(const Container &xs) { return concat(detail::pointers_to(xs)); }
PRIMITIV_REFUSE_MIXED_LIST(concat);

}  // namespace batch

// clang-format on

}  // namespace primitiv::functions
