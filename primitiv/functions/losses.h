// Losses. All but `softmax_cross_entropy` are ready for `backward`: the mean over all terms and the batch, as a scalar
// of batch 1.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// The mean of (x - target)^2. Throws unless dims are equal and batches compatible.
template <NodeOrTensor Var>
PRIMITIV_API Var mean_squared_error(const Var &x, const Var &target);
PRIMITIV_REFUSE_MIXING(mean_squared_error);

/// The mean of (x - target)^2 / 2 where the two are within `delta`, and of its tangent beyond. Throws as
/// `mean_squared_error` does, and unless delta is positive and finite.
template <NodeOrTensor Var>
PRIMITIV_API Var huber_loss(const Var &x, const Var &target, float delta = 1);
PRIMITIV_REFUSE_MIXING(huber_loss);

/// The mean binary cross-entropy between sigmoid(logits) and targets in [0, 1], without overflow. Throws as
/// `mean_squared_error` does.
template <NodeOrTensor Var>
PRIMITIV_API Var sigmoid_cross_entropy(const Var &logits, const Var &targets);
PRIMITIV_REFUSE_MIXING(sigmoid_cross_entropy);

/// Softmax cross-entropy of logits {classes, length} against one id for each column of each sample. Columns whose id is
/// `ignored` do not count, and if none counts the loss is 0. Throws on a wrong number of ids, or one that is too large.
template <NodeOrTensor Var>
PRIMITIV_API Var sequence_cross_entropy(const Var &logits, const std::vector<std::uint32_t> &ids,
                                        std::optional<std::uint32_t> ignored = std::nullopt);

/// The settings of `cross_entropy`.
struct CrossEntropyOptions {
  std::vector<float> class_weights = {};  ///< One for each class, or none. The mean is weighed by the labels' weights.
  float label_smoothing = 0;              ///< The share of each target that is spread evenly over the classes.
  std::optional<std::uint32_t> ignored = {};  ///< A label that does not count. If none counts, the loss is 0.
};

/// Softmax cross-entropy of logits with their classes along `dim`, against a label for each place in the other dims and
/// each sample, in storage order. Throws on a wrong number of labels or weights, a label that is too large, a weight
/// that is negative or not finite, or a smoothing outside [0, 1].
template <NodeOrTensor Var>
PRIMITIV_API Var cross_entropy(const Var &logits, const std::vector<std::uint32_t> &labels, std::uint32_t dim,
                               const CrossEntropyOptions &options = {});
/// The same for U32 labels on the device, in the logits' shape with 1 for `dim`. One that is too large and not
/// ignored makes the next read, wait or save throw.
template <NodeOrTensor Var, std::same_as<Var> Labels>
PRIMITIV_API Var cross_entropy(const Var &logits, const Labels &labels, std::uint32_t dim,
                               const CrossEntropyOptions &options = {});
PRIMITIV_REFUSE_MIXING(cross_entropy, CrossEntropyOptions);

/// -sum(t * log_softmax(x)) along `dim`, which becomes 1, for each sample. Throws unless dims are equal and batches
/// equal or 1. A `t` of U32 ids, with size 1 along `dim`, picks one class each instead; a bad id makes the next read
/// throw.
template <NodeOrTensor Var>
PRIMITIV_API Var softmax_cross_entropy(const Var &x, const Var &t, std::uint32_t dim);
/// -log_softmax(x) at `ids`, with the shape and errors of `pick`.
template <NodeOrTensor Var>
PRIMITIV_API Var softmax_cross_entropy(const Var &x, const std::vector<std::uint32_t> &ids, std::uint32_t dim);
PRIMITIV_REFUSE_MIXING(softmax_cross_entropy);

}  // namespace primitiv::functions
