// Records a convolution, or the gradient of its kernels, as one product of a patch matrix (an implicit GEMM). Each has
// a form for planar images and a form for channels-last ones. The kernels are [K..., C / groups, M] unless noted.
#pragma once

#include "primitiv/tensor/ops/conv/convolution.h"

namespace primitiv::ops {

Tensor convolve_planar(const Convolution &c, const Tensor &x, const Tensor &w);
Tensor kernel_gradient_planar(const Convolution &c, const Tensor &x, const Tensor &gy, bool shared);

/// Images or kernels as a dense [C, X..., ...]. Without groups, zeros fill the channels up to whole vectors.
Tensor packed_channels_last(const Convolution &c, const Tensor &x);
/// Kernels [K..., C / groups, M] as dense matrices [M / groups, (C / groups, K...), groups], for images that are packed
/// so. Their rows are consecutive if `along_k`, and otherwise their columns are.
Tensor kernel_matrices(const Convolution &c, const Tensor &w, u32 packed_channels, bool along_k);
/// Packed images and those matrices give a channels-last view [Y..., M].
Tensor convolve_channels_last(const Convolution &c, const Tensor &packed, const Tensor &matrices);
/// It is summed over the batch.
Tensor kernel_gradient_channels_last(const Convolution &c, const Tensor &x, const Tensor &gy);

}  // namespace primitiv::ops
