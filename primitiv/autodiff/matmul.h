// Matrix products, and the bias that follows a product or a convolution.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

struct MatMul {
  static Traits traits() { return {.keep = KEEP_X, .batching = Batching::BY_SAMPLE}; }
  static Tensor forward(Forward &f) { return ops::matmul(f.x(0), f.x(1)); }
  static void backward(Backward &b);
};

/// x plus a bias of {channels} without a batch, which is repeated on every axis but `dim`.
struct AddBias {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE, .shared_arguments = 1 << 1}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

}  // namespace primitiv::autodiff
