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

/// Every combination of one phase for each axis. That of the first axis varies fastest.
std::vector<std::vector<StridePhase>> stride_phases(std::span<const plan::Window> forward);
/// Whether no tap reads the inputs of such a combination, so that their gradient is zero.
bool reads_nothing(std::span<const StridePhase> phases);
/// `images` with as many cells along each axis as the combination has inputs.
Shape with_outputs(Shape images, std::span<const StridePhase> phases);
/// The taps of kernels [K..., ...] that the combination takes.
Tensor taps_of(const Tensor &w, std::span<const StridePhase> phases);
/// The images, rounded to `type`, from a part for each combination.
Tensor interleave_phases(std::span<const Tensor> parts, std::span<const plan::Window> windows, bool is_planar,
                         Type type);

}  // namespace primitiv::ops
