// Batches of sequences that have nearly the same number of tokens, although the sequences differ in length. Packed end
// to end, such batches share a few plans, and none needs much more memory than the others.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "primitiv/train/batches.h"

namespace primitiv::models {

class BalancedBatches {
 public:
  /// Each epoch has every sequence once, at most `batch_size` in a batch. Without a seed they keep their order, and are
  /// not balanced.
  BalancedBatches(std::vector<std::uint32_t> lengths, std::uint32_t batch_size, std::optional<std::uint32_t> seed);

  /// The indices of the sequences of a batch. `index` counts over all epochs.
  const std::vector<std::uint32_t> &at(std::uint64_t index);

 private:
  void deal(const std::vector<std::uint32_t> &pool);

  std::vector<std::uint32_t> lengths_;
  std::uint32_t batch_size_, per_epoch_, per_pool_;
  nn::Batches pools_;  ///< The sequences of `per_pool_` batches, which are balanced among themselves.
  std::vector<std::vector<std::uint32_t>> dealt_;  ///< The batches of the last pool that was given.
};

}  // namespace primitiv::models
