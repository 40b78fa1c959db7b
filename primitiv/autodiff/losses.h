// Losses that are a mean over all their terms, and the parts of those that are composed. The softmax
// cross-entropies are in softmax.h.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

/// The mean of an elementwise loss between a prediction and a target, over all elements and `batch` samples.
struct MeanLoss {
  enum class Kind : std::uint8_t { SQUARED_ERROR, HUBER, SIGMOID_CROSS_ENTROPY };

  Kind kind;
  u32 batch;
  float delta = 0;  ///< Of HUBER.

  static constexpr std::array ATTRIBUTES{"", "batch", "delta"};
  Traits traits() const { return {.keep = KEEP_X, .batching = by_sample_unless(batch > 1)}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// The mean of those samples whose count is 1 and not 0. It is 0 if there are none.
struct MeanOfCounted {
  std::vector<float> counts;

  static constexpr std::array ATTRIBUTES{"counts"};
  static Traits traits() { return {}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// U32 labels, with class 0 in the place of those that are no class. It fails on any of those but the `ignored` one.
struct CheckLabels {
  u32 classes, ignored;

  static constexpr std::array ATTRIBUTES{"classes", "ignored"};
  static Traits traits() { return {}; }
  Tensor forward(Forward &f) const;
};

}  // namespace primitiv::autodiff
