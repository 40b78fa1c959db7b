// Pooling over the first dims of images.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

/// The gradient goes to the first largest cell of each window.
struct MaxPool {
  ops::Windows windows;

  static constexpr std::array ATTRIBUTES{"windows"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// Padding counts as zeros.
struct AveragePool {
  ops::Windows windows;

  static constexpr std::array ATTRIBUTES{"windows"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// As MaxPool, with the windows that give the first dims these sizes.
struct AdaptiveMaxPool {
  std::vector<u32> sizes;

  static constexpr std::array ATTRIBUTES{"sizes"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// The sum of each window of images {X0, X1, C}, in their layout.
Tensor sum_windows(const Tensor &x, const ops::Windows &windows);
/// The transpose of that: each cell gets the sum of `y` over the windows that cover it.
Tensor spread_over_windows(const Tensor &y, const ops::Windows &windows);

}  // namespace primitiv::autodiff
