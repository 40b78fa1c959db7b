// Pooling over the first two dims of images.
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

}  // namespace primitiv::autodiff
