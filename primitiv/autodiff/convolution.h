// Convolutions. A convolution and its two gradients are three forms of one product, and each has the other two as its
// own gradients.
#pragma once

#include "primitiv/autodiff/operation.h"
#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::autodiff {

/// Of images and kernels, over `rank` dims, which is 1, 2 or 3. The transposed convolution is the gradient of the
/// images.
struct Convolution {
  bool is_transposed;
  u32 rank;
  std::array<plan::Window, 3> windows;
  u32 groups;

  static constexpr std::array ATTRIBUTES{"", "", "windows", "groups"};
  Traits traits() const {
    return {.keep = KEEP_X, .batching = by_sample_unless(is_transposed), .shared_arguments = 1 << 1};
  }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// The derivative rule of any of the three forms, whose two arguments are those of the primitive of that form.
void convolve_backward(Backward &b, ops::traced::Convolve::Form form, const ops::Convolution &convolution);

}  // namespace primitiv::autodiff
