// Functions that move elements without changing them. A dim beyond the depth has size 1; a negative one throws, and so
// does one from 8 on, except in `flip`, `slice` and a Tensor's `split`.
#pragma once

#include <initializer_list>

#include "primitiv/functions/containers.h"

namespace primitiv::functions {

// clang-format off

/// The range [lower, upper) of `dim`; throws if it is empty or too long.
template <NodeOrTensor Var> Var slice(const Var &x, std::uint32_t dim, std::uint32_t lower, std::uint32_t upper);
/// n equal parts of `dim`; throws unless n divides it.
template <NodeOrTensor Var> std::vector<Var> split(const Var &x, std::uint32_t dim, std::uint32_t n);

/// Joined along `dim`. Throws if there are none, other dims differ or batches clash.
template <NodeOrTensor Var> Var concat(const std::vector<const Var *> &xs, std::uint32_t dim);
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

/// The same elements under other dims; throws if the volumes differ or the new batch is neither 1 nor x's.
template <NodeOrTensor Var> Var reshape(const Var &x, const Shape &shape);
template <NodeOrTensor Var> Var flatten(const Var &x);
/// {x[1], x[0]}; throws if the depth exceeds 2.
template <NodeOrTensor Var> Var transpose(const Var &x);
/// Reversed along `dim`.
template <NodeOrTensor Var> Var flip(const Var &x, std::uint32_t dim);
/// Dim i of the result is dim perm[i] of x; throws unless that is a permutation of at least x's dims and at most 8.
template <NodeOrTensor Var> Var permute_dims(const Var &x, const std::vector<std::uint32_t> &perm);
template <NodeOrTensor Var> Var permute_dims(const Var &x, std::initializer_list<std::uint32_t> perm) {
  return permute_dims(x, std::vector<std::uint32_t>(perm));
}
/// Repeated `size` times along `dim`; throws unless x[dim] is 1 and size at least 1.
template <NodeOrTensor Var> Var broadcast(const Var &x, std::uint32_t dim, std::uint32_t size);
/// `x` with `before` and `after` elements of `value` around it along `dim`.
template <NodeOrTensor Var>
Var pad(const Var &x, std::uint32_t dim, std::uint32_t before, std::uint32_t after, float value = 0);

/// The same along the batch.
namespace batch {

/// As `slice` and `split`, along the batch.
template <NodeOrTensor Var> Var slice(const Var &x, std::uint32_t lower, std::uint32_t upper);
template <NodeOrTensor Var> std::vector<Var> split(const Var &x, std::uint32_t n);
/// The samples along `dim`, and back. They throw unless x[dim], or x's batch, is 1.
template <NodeOrTensor Var> Var to_dim(const Var &x, std::uint32_t dim);
template <NodeOrTensor Var> Var from_dim(const Var &x, std::uint32_t dim);

template <NodeOrTensor Var> Var concat(const std::vector<const Var *> &xs);
template <NodeOrTensor Var> Var concat(const std::vector<Var> &xs) { return concat(detail::pointers_to(xs)); }
template <NodeOrTensor Var> Var concat(std::initializer_list<Var> xs) { return concat(detail::pointers_to(xs)); }
template <NodeOrTensor Var> Var concat(std::initializer_list<const Var *> xs) {
  return concat(detail::pointers_to(xs));
}
template <typename Container> requires detail::VarContainer<Container>
detail::VarOf<Container> concat(const Container &xs) { return concat(detail::pointers_to(xs)); }

}  // namespace batch

// clang-format on

}  // namespace primitiv::functions
