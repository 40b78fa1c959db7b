// The gradient of a strided convolution's images. The inputs with one remainder modulo the stride, which is called a
// phase, get theirs from one dense convolution.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// The inputs `first`, `first + stride`, ... of a convolution axis take their gradient from the taps `first_tap`,
/// `first_tap + period`, ... through `window`, whose stride is 1. So no product is spent on the zeros between outputs.
struct StridePhase {
  u32 first, first_tap, period;
  plan::Window window;
};

std::vector<StridePhase> stride_phases(const plan::Window &forward);
/// The taps of kernels [K0, K1, ...] that two phases take.
Tensor taps_of(const Tensor &w, const StridePhase &r0, const StridePhase &r1);
/// The images, rounded to `type`, from a part for each pair of phases. The first axis's varies fastest.
Tensor interleave_phases(std::span<const Tensor> parts, const Windows &windows, bool is_planar, Type type);

}  // namespace primitiv::ops
