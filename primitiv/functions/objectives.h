// Losses that are ready for `backward`: each is the mean over all its terms and the batch, a scalar of batch 1.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "primitiv/core/graph.h"

namespace primitiv::functions {

/// The mean of (x - target)^2. Throws unless dims are equal and batches compatible.
template <NodeOrTensor Var>
Var mean_squared_error(const Var &x, const Var &target);

/// Binary cross-entropy between sigmoid(logits) and targets in [0, 1], without overflow. Throws likewise.
template <NodeOrTensor Var>
Var sigmoid_cross_entropy(const Var &logits, const Var &targets);

/// Softmax cross-entropy of logits {classes, length} against one id for each column of each sample. Columns whose id is
/// `ignored` do not count, and if none counts the loss is 0. Throws on a wrong number of ids, or one that is too large.
template <NodeOrTensor Var>
Var sequence_cross_entropy(const Var &logits, const std::vector<std::uint32_t> &ids,
                           std::optional<std::uint32_t> ignored = std::nullopt);

}  // namespace primitiv::functions
