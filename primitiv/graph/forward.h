// Evaluates one operation whose arguments are at hand.
#pragma once

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// Calls the forward function of operation `id` on these arguments, and rounds its results. Every call makes the same
/// random draws as the first. What the function saves goes to `saved`, unless that is null. Returns whether it saves.
bool call_forward(GraphState &state, u32 id, std::span<const Tensor *const> arguments, std::span<Tensor> results,
                  TensorList *saved);

/// Evaluates the operation, and stores what is still needed of it.
void run_operation(GraphState &state, u32 id);

/// Notes that the operation has run in the present stage, and ends its uses of its arguments.
void mark_evaluated(GraphState &state, Operation &operation);

}  // namespace primitiv::detail
