// Matrix products, and the bias that follows a product or a convolution.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

struct MatMul {
  static Traits traits() { return {.keep = KEEP_X, .batching = Batching::BY_SAMPLE}; }
  static Tensor forward(Forward &f) { return ops::matmul(f.x(0), f.x(1)); }
  static void backward(Backward &b);
};

/// Of matrices [m, k, groups], columns [k, n] and the sizes of the groups.
struct GroupedMatMul {
  static Traits traits() { return {.keep = KEEP_X0 | KEEP_X1}; }
  static Tensor forward(Forward &f);
  static void backward(Backward &b);
};

/// The derivative rule of `ops::ragged_matmul`, or if it `cuts_k` of `ops::ragged_outer`.
void ragged_backward(Backward &b, bool cuts_k, const Tensor &ends);

/// x plus a bias of {channels} without a batch, which is repeated on every axis but `dim`.
struct AddBias {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE, .shared_arguments = 1 << 1}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

}  // namespace primitiv::autodiff
