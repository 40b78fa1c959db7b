// The forward pass: evaluates what a value needs, in the order of the script or in batches.
#pragma once

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// The value of an output that is in use. Of an external one it is the present value, and not the snapshot.
const Tensor &evaluate(GraphState &state, u32 index);

}  // namespace primitiv::detail
