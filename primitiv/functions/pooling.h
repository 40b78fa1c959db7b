// Pooling over one, two or three dims, and resizing. The dims come before the channels, as for convolutions.
#pragma once

#include <optional>
#include <vector>

#include "primitiv/functions/convolution.h"

namespace primitiv::functions {

/// The largest element of each window: {X0, X1, C} gives {Y0, Y1, C}, where Y = (X + 2 padding - window) / stride + 1.
/// Padding is skipped, and a window of nothing else gives -FLT_MAX. The gradient goes to the first tied cell. Throws if
/// the depth exceeds 3, a window or stride is 0, or the window exceeds the padded image.
template <NodeOrTensor Var>
PRIMITIV_API Var max_pool2d(const Var &x, std::uint32_t window0, std::uint32_t window1, std::uint32_t padding0,
                            std::uint32_t padding1, std::uint32_t stride0, std::uint32_t stride1);

/// The mean of each window, in which padding counts as zeros. Shapes and errors are those of `max_pool2d`.
template <NodeOrTensor Var>
PRIMITIV_API Var avg_pool2d(const Var &x, std::uint32_t window0, std::uint32_t window1, std::uint32_t padding0,
                            std::uint32_t padding1, std::uint32_t stride0, std::uint32_t stride1);

/// The settings of `max_pool` and `avg_pool`.
struct PoolingOptions {
  std::optional<Sides> stride = {};  ///< The step between windows. By default it is the window's size.
  Sides padding = 0;                 ///< The cells that are added on each side, or SAME.
};

/// As `max_pool2d`, over as many dims as the window has sizes. Also throws unless those are one to three.
template <NodeOrTensor Var>
PRIMITIV_API Var max_pool(const Var &x, const std::vector<std::uint32_t> &window, const PoolingOptions &options = {});
/// As `avg_pool2d`, over as many dims as the window has sizes. Also throws unless those are one to three.
template <NodeOrTensor Var>
PRIMITIV_API Var avg_pool(const Var &x, const std::vector<std::uint32_t> &window, const PoolingOptions &options = {});

/// Max pooling that gives the first dims these sizes. Of Y outputs from X cells, output i pools those from i X / Y,
/// rounded down, to (i + 1) X / Y, rounded up. So sizes of 1 pool globally. Throws unless there are one to three sizes,
/// none of them 0.
template <NodeOrTensor Var>
PRIMITIV_API Var adaptive_max_pool(const Var &x, const std::vector<std::uint32_t> &sizes);
/// The mean of each window, with the windows, shapes and errors of `adaptive_max_pool`.
template <NodeOrTensor Var>
PRIMITIV_API Var adaptive_avg_pool(const Var &x, const std::vector<std::uint32_t> &sizes);

/// How `resize` computes a new pixel.
enum class Interpolation {
  BILINEAR,  ///< From the four nearest, with half-pixel centres, and no smoothing before it shrinks.
  NEAREST,   ///< Output i is cell i X / Y, rounded down.
};

/// Resizes images: {X0, X1, ...} gives {size0, size1, ...}. Throws if a size is 0.
template <NodeOrTensor Var>
PRIMITIV_API Var resize(const Var &x, std::uint32_t size0, std::uint32_t size1,
                        Interpolation interpolation = Interpolation::BILINEAR);

}  // namespace primitiv::functions
