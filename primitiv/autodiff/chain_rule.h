// The derivative of each scalar operation of plan/scalar_ops.h.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

/// A map's operands, its result and that result's gradient. Those that a rule does not read may be invalid.
struct MapValues {
  const Tensor &y, &gy;
  ops::Argument a, b = 0.f, c = 0.f;
};

/// The gradient of operand `side`, in the result's shape. Invalid if there is none, as for a comparison.
Tensor chain_rule(Op op, u32 side, const MapValues &values);

struct RuleNeeds {
  std::uint8_t keep;  ///< The operands and the result that the rule reads.
  bool is_differentiable = true;
};
RuleNeeds needs_of(Op op);

/// `gradient` times `slope`. Under a trace, a gradient of 0 gives 0 even if the slope is infinite or NaN.
Tensor times_slope(const Tensor &gradient, ops::Argument slope);

}  // namespace primitiv::autodiff
