// Operations that draw random numbers, and the one that brings a given tensor into a graph.
#pragma once

#include "primitiv/autodiff/operation.h"
#include "primitiv/tensor/random.h"

namespace primitiv::autodiff {

struct Input {
  Tensor value;

  static constexpr std::array ATTRIBUTES{""};
  static Traits traits() { return {}; }
  Tensor forward(Forward & /*f*/) const { return value; }
};

/// It has no arguments, and draws when it is evaluated.
struct RandomSource {
  ops::Distribution distribution;
  float a, b;
  Shape shape;
  Device *device;

  static constexpr std::array ATTRIBUTES{"", "a", "b", "", ""};
  static Traits traits() { return {}; }
  Tensor forward(Forward & /*f*/) const { return ops::sample(*device, shape, distribution, a, b); }
};

struct Dropout {
  float rate;
  u32 batch;  ///< That of the argument as it was recorded. A call makes one draw for each so many samples.

  static constexpr std::array ATTRIBUTES{"rate", ""};
  Traits traits() const { return {.batching = Batching::BY_SAMPLE, .draws_once = 1 - rate > 0}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// An index along `dim`, drawn with the softmax of the logits. The other attributes are those of SamplingOptions.
struct Categorical {
  u32 dim;
  float temperature;
  u32 top_k;
  float top_p;

  static constexpr std::array ATTRIBUTES{"dim", "temperature", "top_k", "top_p"};
  static Traits traits() { return {.batching = Batching::IN_ORDER}; }
  Tensor forward(Forward &f) const;
};

}  // namespace primitiv::autodiff
