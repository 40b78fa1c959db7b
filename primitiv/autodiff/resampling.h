// Linear operations that change the sizes of an image: resizing and adaptive average pooling.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

/// Gives the first dims these sizes, one dim at a time.
struct Resample {
  enum class Filter : std::uint8_t { NEAREST, LINEAR, WINDOW_MEAN };

  Filter filter;
  std::vector<u32> sizes;

  static constexpr std::array ATTRIBUTES{"filter", "sizes"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

}  // namespace primitiv::autodiff
