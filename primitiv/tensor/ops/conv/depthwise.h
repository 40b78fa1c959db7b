// Depthwise convolutions of interleaved images as single instructions. Each function gives an invalid tensor where
// there is no such instruction, and tensor/ops/conv/grouped.cc then composes the same.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// Images [X0, X1, C] and kernels [K0, K1, 1, C] give [Y0, Y1, C]. Both are factors of a product.
Tensor convolve_depthwise(const Tensor &x, const Tensor &w, const Windows &windows);
/// The gradient of those kernels, given that of the result.
Tensor convolve_depthwise_kernel_gradient(const Tensor &x, const Tensor &gy, const Windows &windows);

}  // namespace primitiv::ops
