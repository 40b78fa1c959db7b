// The backward pass. `Graph::backward` and `functions::grad` both run it, and differ only in their targets.
#pragma once

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// The values that a pass computes gradients for, where those are not simply all that `backward` trains.
struct GradientTargets {
  /// The outputs that depend on a target, other than parameters'. The pass fills in the gradient of each that it
  /// reaches.
  RecycledHashMap<u32, Tensor> outputs;
  /// Likewise. All nodes of a parameter share its gradient.
  RecycledHashMap<Parameter *, Tensor> parameters;
  /// If false, the members of a batch are differentiated one by one.
  bool uses_batches = true;
};

/// Adds the gradient of the sum of an output's elements to each trainable parameter's.
void backward_to_parameters(GraphState &state, u32 root);

/// Fills in the gradients of the sum of an evaluated output's elements, and leaves the parameters' own alone.
void backward_to_targets(GraphState &state, u32 root, GradientTargets &targets);

}  // namespace primitiv::detail
