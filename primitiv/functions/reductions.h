// Sums, extremes and softmax. A dim from 8 on throws.
#pragma once

#include <cstdint>

#include "primitiv/functions/containers.h"

namespace primitiv::functions {

// clang-format off

/// The sum along `dim`, whose size becomes 1.
template <NodeOrTensor Var> PRIMITIV_API Var sum(const Var &x, std::uint32_t dim);
/// The mean along `dim`, whose size becomes 1.
template <NodeOrTensor Var> PRIMITIV_API Var mean(const Var &x, std::uint32_t dim);
/// The largest element along `dim`, whose size becomes 1, or NaN if there is one. At a tie the lowest index gets the
/// gradient.
template <NodeOrTensor Var> PRIMITIV_API Var max(const Var &x, std::uint32_t dim);
/// The smallest element along `dim`, by the rules of `max`.
template <NodeOrTensor Var> PRIMITIV_API Var min(const Var &x, std::uint32_t dim);
/// log(sum(exp(x))) along `dim`, whose size becomes 1, without overflow. It is -infinity if all elements are.
template <NodeOrTensor Var> PRIMITIV_API Var logsumexp(const Var &x, std::uint32_t dim);
/// The sum along `dim` of each element and those before it, in the shape of `x`.
template <NodeOrTensor Var> PRIMITIV_API Var cumsum(const Var &x, std::uint32_t dim);

/// The U32 index of the largest element along `dim`, whose size becomes 1. Ties give the lowest index, and NaN counts
/// as the largest.
template <NodeOrTensor Var> PRIMITIV_API Var argmax(const Var &x, std::uint32_t dim);
/// As `argmax`, for the smallest element. Here NaN counts as the smallest.
template <NodeOrTensor Var> PRIMITIV_API Var argmin(const Var &x, std::uint32_t dim);

/// The elementwise sum of the values in a container, added left to right. Throws if it is empty.
template <NodeOrTensor Var> PRIMITIV_API Var sum(const std::vector<const Var *> &xs);
template <typename Container> requires detail::VarContainer<Container>
detail::VarOf<Container> sum(const Container &xs) { return sum(detail::pointers_to(xs)); }
/// The elementwise mean of the values in a container. Throws if it is empty.
template <NodeOrTensor Var> PRIMITIV_API Var mean(const std::vector<const Var *> &xs);
template <typename Container> requires detail::VarContainer<Container>
detail::VarOf<Container> mean(const Container &xs) { return mean(detail::pointers_to(xs)); }

/// exp(x) / sum(exp(x)) along `dim`, in the shape of `x`. It is NaN where all elements along `dim` are -infinity.
template <NodeOrTensor Var> PRIMITIV_API Var softmax(const Var &x, std::uint32_t dim);
/// The logarithm of `softmax`, computed without underflow, in the shape of `x`.
template <NodeOrTensor Var> PRIMITIV_API Var log_softmax(const Var &x, std::uint32_t dim);

namespace batch {

/// The sum of the samples, with a batch size of 1.
template <NodeOrTensor Var> PRIMITIV_API Var sum(const Var &x);
/// The mean of the samples, with a batch size of 1.
template <NodeOrTensor Var> PRIMITIV_API Var mean(const Var &x);

}  // namespace batch

// clang-format on

}  // namespace primitiv::functions
