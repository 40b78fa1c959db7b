// The gradient of a batch's result, to which each reader adds terms for some rows.
#pragma once

#include "primitiv/graph/state.h"

namespace primitiv::detail {

class StackGradient {
 public:
  StackGradient(const Shape &shape, Device &device, Type type) : total_(shape, device, type) {}

  /// Adds the samples of `g` to these rows, which may repeat.
  void add(const Tensor &g, std::span<const u32> rows);
  /// The sum of all terms, or an invalid tensor if there were none. Marks the rows that have received one.
  Tensor take(RecycledVector<bool> &is_reached);

  /// The outputs among its rows that single operations have read. Their terms wait in accumulators of their own.
  IndexList rows_read_alone;

 private:
  GradientAccumulator total_;
  TensorList parts_;
  IndexList rows_;  ///< Of the samples of all parts.
};

}  // namespace primitiv::detail
