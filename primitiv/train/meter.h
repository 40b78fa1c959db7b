// Losses and accuracies, averaged without making the loop wait for the device.
#pragma once

#include <cstdint>
#include <vector>

#include "primitiv/graph/graph.h"

namespace primitiv::nn {

/// A mean that is summed on the device of the first values added; values of another device throw. Only reading it
/// waits.
class Meter {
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

  /// The total weight counted, and the weighted sum. `mean` is their ratio, and throws if nothing has been counted.
  double count() const { return count_; }
  double sum() const;
  double mean() const;
  void reset() { *this = Meter(); }

 private:
  Tensor sum_, lost_;  ///< The total is their sum: `lost_` holds what rounding took from `sum_`.
  double count_ = 0;
};

}  // namespace primitiv::nn
