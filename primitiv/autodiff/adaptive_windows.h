// The windows of adaptive pooling along one dim.
#pragma once

#include <algorithm>

#include "primitiv/base/rounding.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::autodiff {

struct AdaptiveWindows {
  ops::u32 first(std::uint64_t output) const { return static_cast<ops::u32>(output * inputs / outputs); }
  ops::u32 end(std::uint64_t output) const { return static_cast<ops::u32>(divide_up((output + 1) * inputs, outputs)); }
  ops::u32 longest() const {
    ops::u32 most = 0;
    for (ops::u32 output = 0; output < outputs; ++output) most = std::max(most, end(output) - first(output));
    return most;
  }

  ops::u32 inputs, outputs;
};

}  // namespace primitiv::autodiff
