// Softmax and its cross-entropies. Each saves two numbers for each row, from which its gradient recomputes the rest.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

struct Softmax {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.keep = KEEP_Y, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

struct LogSoftmax {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.keep = KEEP_Y, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

struct LogSumExp {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.keep = KEEP_X, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// Of logits, against a distribution in their shape.
struct CrossEntropyWithTargets {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.keep = KEEP_X, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// Of logits, against U32 labels on the device.
struct CrossEntropyWithLabels {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.keep = KEEP_X, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// Of logits, against a label on the host for each sample.
struct CrossEntropyWithIds {
  u32 dim;
  SampleIds labels;

  static constexpr std::array ATTRIBUTES{"dim", "ids"};
  Traits traits() const { return lookup_traits(labels, KEEP_X); }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

}  // namespace primitiv::autodiff
