// Sums, extremes and softmax. A dim from 8 on throws.
#pragma once

#include <cstdint>

#include "primitiv/functions/containers.h"

namespace primitiv::functions {

// clang-format off

/// `dim` becomes 1. The gradient of `max` and `min` goes to the lowest tied index, and NaN wins.
template <NodeOrTensor Var> Var sum(const Var &x, std::uint32_t dim);
template <NodeOrTensor Var> Var mean(const Var &x, std::uint32_t dim);
template <NodeOrTensor Var> Var max(const Var &x, std::uint32_t dim);
template <NodeOrTensor Var> Var min(const Var &x, std::uint32_t dim);
template <NodeOrTensor Var> Var logsumexp(const Var &x, std::uint32_t dim);
/// x's shape: the sum along `dim` of each element and those before it.
template <NodeOrTensor Var> Var cumsum(const Var &x, std::uint32_t dim);

/// The U32 index of the largest or smallest element along `dim`, which becomes 1. Ties give the lowest index, and NaN wins.
template <NodeOrTensor Var> Var argmax(const Var &x, std::uint32_t dim);
template <NodeOrTensor Var> Var argmin(const Var &x, std::uint32_t dim);

/// Elementwise over a container, added left to right; throw if it is empty.
template <NodeOrTensor Var> Var sum(const std::vector<const Var *> &xs);
template <NodeOrTensor Var> Var mean(const std::vector<const Var *> &xs);
template <typename Container> requires detail::VarContainer<Container>
detail::VarOf<Container> sum(const Container &xs) { return sum(detail::pointers_to(xs)); }
template <typename Container> requires detail::VarContainer<Container>
detail::VarOf<Container> mean(const Container &xs) { return mean(detail::pointers_to(xs)); }

/// x's shape. Along a `dim` that holds only -inf these give NaN, and `logsumexp` gives -inf.
template <NodeOrTensor Var> Var softmax(const Var &x, std::uint32_t dim);
template <NodeOrTensor Var> Var log_softmax(const Var &x, std::uint32_t dim);

namespace batch {

/// The batch becomes 1.
template <NodeOrTensor Var> Var sum(const Var &x);
template <NodeOrTensor Var> Var mean(const Var &x);

}  // namespace batch

// clang-format on

}  // namespace primitiv::functions
