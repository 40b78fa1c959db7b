// The backward function of an operation, as an operation of its own. That is what makes a gradient differentiable.
#pragma once

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// It takes the tensors that the original backward function reads, and gives the gradients of some of the original's
/// arguments. Its own backward function traces that computation, so no operation needs a rule for second derivatives.
class Derivative final : public Function {
 public:
  /// Of operation `id`. `wanted` are positions among its arguments, and `reached` those of its results that have a
  /// gradient.
  Derivative(GraphState &state, u32 id, IndexList wanted, IndexList reached);

  /// The outputs that it must be given, but for the gradients of the reached results, which follow them.
  IndexList forward_arguments() const;

  void forward(Forward &call, std::span<Tensor> results) const override;
  void backward(Backward &call) const override;

 private:
  const Operation &original() const { return state_.operations[id_]; }
  /// A trace must see how saved tensors follow from the arguments, so an operation that has any is evaluated again.
  bool repeats_forward() const { return original().saves || original().function->may_keep_state(); }
  bool takes_argument(u32 i) const { return repeats_forward() || original().function->traits.reads_argument(i); }

  GraphState &state_;
  u32 id_;
  IndexList wanted_, reached_;
};

}  // namespace primitiv::detail
