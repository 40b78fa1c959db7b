// Matrix products, convolution and pooling. Batches must be equal or 1.
#pragma once

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// {m, k} times {k, n} gives {m, n}; throws if a depth exceeds 2 or the inner sizes differ.
template <NodeOrTensor Var>
Var matmul(const Var &a, const Var &b);

/// Images {X0, X1, C} and kernels {K0, K1, C, M}, flipped on both axes, give {Y0, Y1, M}, where
/// Y = (X + 2 padding - (K - 1) dilation - 1) / stride + 1. Throws if a depth is too large, the channels differ, a
/// stride or dilation is 0, or the dilated kernel exceeds the padded image.
template <NodeOrTensor Var>
Var conv2d(const Var &x, const Var &w, std::uint32_t padding0, std::uint32_t padding1, std::uint32_t stride0,
           std::uint32_t stride1, std::uint32_t dilation0, std::uint32_t dilation1);

/// {X0, X1, C} gives {Y0, Y1, C}, where Y = (X + 2 padding - window) / stride + 1. Padding is skipped, and a window of
/// nothing else gives -FLT_MAX. The gradient goes to the first tied cell. Throws if the depth exceeds 3, a window or
/// stride is 0, or the window exceeds the padded image.
template <NodeOrTensor Var>
Var max_pool2d(const Var &x, std::uint32_t window0, std::uint32_t window1, std::uint32_t padding0,
               std::uint32_t padding1, std::uint32_t stride0, std::uint32_t stride1);

}  // namespace primitiv::functions
