// Losses and accuracies, averaged without making the loop wait for the device.
#pragma once

#include <cstdint>
#include <vector>

#include "primitiv/graph/graph.h"

namespace primitiv::nn {

/// A running mean that is summed on the device, so that only reading it waits. All values must be on the device of the
/// first ones added, or adding them throws.
class PRIMITIV_API Meter {
 public:
  /// Counts each element of each sample `weight` times: give the losses of a batch, or their mean and the batch size.
  /// Throws unless the weight is positive.
  void add(const Tensor &values, float weight = 1);
  void add(const Node &values, float weight = 1) { add(values.graph().forward(values), weight); }

  /// Counts 1 for each label that is the `argmax(0)` of its scores, and 0 for each other. Throws unless there is one
  /// label for each such maximum, below the size of dim 0.
  void add_hits(const Tensor &scores, const std::vector<std::uint32_t> &labels);
  void add_hits(const Node &scores, const std::vector<std::uint32_t> &labels) {
    add_hits(scores.graph().forward(scores), labels);
  }

  /// The total weight of all that has been added.
  double count() const { return count_; }
  /// The weighted sum of all that has been added. It waits for the device.
  double sum() const;
  /// `sum() / count()`. Throws if nothing has been added.
  double mean() const;
  /// Forgets all that has been added.
  void reset() { *this = Meter(); }

 private:
  Tensor sum_, lost_;  ///< The total is their sum: `lost_` holds what rounding took from `sum_`.
  double count_ = 0;
};

}  // namespace primitiv::nn
