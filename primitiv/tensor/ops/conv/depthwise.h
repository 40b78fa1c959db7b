// Depthwise convolutions, in which each channel has a kernel of its own. Where the device has a fused kernel, it takes
// and gives channels-last images. Otherwise the result is a sum of shifted images.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// Whether these functions are faster than a grouped convolution's product, for images [X0, X1, C] on that device.
bool suits_depthwise(const Device &device, const Shape &images, const Windows &windows);

/// Images [X0, X1, C] and kernels [K0, K1, 1, C] give [Y0, Y1, C]. Both must have the type that `factor` gives.
Tensor convolve_depthwise(const Tensor &x, const Tensor &w, const Windows &windows);
/// Its gradients, given that of its result. The images' is rounded to `type`.
Tensor depthwise_image_gradient(const Tensor &gy, const Tensor &w, const Windows &windows, Type type);
Tensor depthwise_kernel_gradient(const Tensor &x, const Tensor &gy, const Windows &windows);

}  // namespace primitiv::ops
