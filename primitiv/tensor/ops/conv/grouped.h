// A convolution over two dims whose channels are in groups.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// As `convolve` and its gradients, for kernels [K0, K1, C / groups, M].
struct GroupedConvolution {
  Tensor forward(const Tensor &x, const Tensor &w) const;
  Tensor image_gradient(const Tensor &gy, const Tensor &w, Type type) const;
  Tensor kernel_gradient(const Tensor &x, const Tensor &gy, bool shared) const;

  Windows windows;
  u32 groups;
};

}  // namespace primitiv::ops
