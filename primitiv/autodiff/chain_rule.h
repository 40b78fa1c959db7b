// The derivative of each scalar operation.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// A map's operands, its result and that result's gradient. Those that a rule does not read may be invalid.
struct MapValues {
  const Tensor &y, &gy;
  Argument a, b = 0.f, c = 0.f;
};

/// The gradient of operand `side`, in the result's shape. Invalid if there is none, as for a comparison.
Tensor chain_rule(Op op, u32 side, const MapValues &values);

/// The gradient of `x`, for a `y` that is its maximum or minimum over the axes from `first` to `last`. All of `gy` goes
/// to the first element that attains it.
Tensor extreme_gradient(const Tensor &x, const Tensor &y, const Tensor &gy, u32 first, u32 last);

/// `gradient` times `slope`. Under a trace, a gradient of 0 gives 0 even if the slope is infinite or NaN.
Tensor times_slope(const Tensor &gradient, Argument slope);

}  // namespace primitiv::ops
