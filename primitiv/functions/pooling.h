// Pooling over one, two or three dims, and resizing. The dims come before the channels, as for convolutions.
#pragma once

#include <optional>
#include <vector>

#include "primitiv/functions/convolution.h"

namespace primitiv::functions {

struct PoolingOptions {
  std::optional<Sides> stride = {};  ///< The window, unless given.
  Sides padding = 0;                 ///< May be SAME.
};

/// As `max_pool2d` and `avg_pool2d`, over as many dims as the window has sizes. They throw likewise, and unless those
/// are one to three.
template <NodeOrTensor Var>
Var max_pool(const Var &x, const std::vector<std::uint32_t> &window, const PoolingOptions &options = {});
template <NodeOrTensor Var>
Var avg_pool(const Var &x, const std::vector<std::uint32_t> &window, const PoolingOptions &options = {});

/// The first dims get these sizes. Of Y outputs from X cells, output i pools those from i X / Y, rounded down, to
/// (i + 1) X / Y, rounded up. So sizes of 1 pool globally. They throw unless there are one to three sizes, none of them
/// 0.
template <NodeOrTensor Var>
Var adaptive_max_pool(const Var &x, const std::vector<std::uint32_t> &sizes);
template <NodeOrTensor Var>
Var adaptive_avg_pool(const Var &x, const std::vector<std::uint32_t> &sizes);

enum class Interpolation {
  BILINEAR,  ///< With half-pixel centres, and no smoothing before it shrinks.
  NEAREST,   ///< Output i is cell i X / Y, rounded down.
};

/// {X0, X1, ...} gives {size0, size1, ...}. Throws if a size is 0.
template <NodeOrTensor Var>
Var resize(const Var &x, std::uint32_t size0, std::uint32_t size1,
           Interpolation interpolation = Interpolation::BILINEAR);

}  // namespace primitiv::functions
