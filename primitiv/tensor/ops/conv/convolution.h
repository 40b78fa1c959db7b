// A convolution over one to three dims, in any number of groups, and its two gradients.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// Images are [X..., C] and kernels [K..., C / groups, M], with one X and one K for each window. The images may have a
/// batch, and without groups so may the kernels.
struct Convolution {
  /// Gives [Y..., M].
  Tensor forward(const Tensor &x, const Tensor &w) const;
  /// The gradients of `forward`, given that of its result. The images' is rounded to `type` before its parts are put
  /// together. The kernels' is summed over the batch if `shared`.
  Tensor image_gradient(const Tensor &gy, const Tensor &w, Type type) const;
  Tensor kernel_gradient(const Tensor &x, const Tensor &gy, bool shared) const;

  /// The windows that are in use.
  std::span<const plan::Window> axes() const { return {windows.data(), rank}; }

  u32 rank;
  std::array<plan::Window, 3> windows;
  u32 groups;
};

}  // namespace primitiv::ops
