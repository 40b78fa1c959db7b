// A convolution over two or three dims. Three dims are a sum of two-dim convolutions, one for each tap of the third.
#pragma once

#include <optional>

#include "primitiv/tensor/ops/conv/grouped.h"

namespace primitiv::ops {

/// As GroupedConvolution. With a `depth`, images are [X0, X1, X2, C] and kernels [K0, K1, K2, C / groups, M].
struct VolumeConvolution {
  Tensor forward(const Tensor &x, const Tensor &w) const;
  Tensor image_gradient(const Tensor &gy, const Tensor &w, Type type) const;
  Tensor kernel_gradient(const Tensor &x, const Tensor &gy, bool shared) const;

  GroupedConvolution planes;
  std::optional<plan::Window> depth = {};
};

}  // namespace primitiv::ops
