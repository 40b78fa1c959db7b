// Where a graph keeps the values of its outputs, and for how long. A value goes when its last use does, so that the
// planner sees it as a temporary.
#pragma once

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// What `value_of` gives for a value that the graph does not have.
inline const Tensor ABSENT;

using TensorPointers = SmallVector<const Tensor *, 4>;

void store_value(GraphState &state, Output &output, Tensor &&value);
void drop_value(GraphState &state, Output &output);

/// Ends one use of an output.
inline void release(GraphState &state, u32 index) {
  Output &output = state.outputs[index];
  if (--output.uses == 0 && (output.stored != NONE || output.holds_stack)) drop_value(state, output);
}

/// Cuts the output's row out of its stack, and stores it.
const Tensor &store_row(GraphState &state, Output &output);

/// Invalid if the output has not been evaluated, or its value has been dropped.
inline const Tensor &value_of(GraphState &state, u32 index) {
  Output &output = state.outputs[index];
  if (output.stored != NONE) return state.stored[output.stored].value;
  return output.holds_stack ? store_row(state, output) : ABSENT;
}

inline TensorPointers values_of(GraphState &state, std::span<const u32> indices) {
  TensorPointers values;
  const Tensor **next = values.room_for(indices.size());
  for (const u32 index : indices) *next++ = &value_of(state, index);
  values.end_at(next);
  return values;
}

/// The value that an external output stands for, as it is now. Throws if its shape or its device has changed.
const Tensor &present_value(const GraphState &state, const Output &output);

/// Whether the graph keeps an argument of the operation for the backward pass. Inside `recompute`, it keeps just the
/// arguments that come from outside.
inline bool keeps_argument(const GraphState &state, const Operation &operation, u32 argument) {
  if (operation.is_retained) return operation.function->traits.reads_argument(argument);
  const u32 region = operation.region();
  return region != NONE && state.producer_of(state.arguments_of(operation)[argument]).region() != region;
}

inline bool keeps_results(const Operation &operation) {
  return operation.is_retained && operation.function->traits.reads_results();
}

/// Counts the uses by the operation's backward function, as `keeps_argument` and `keeps_results` have them.
inline void add_backward_uses(GraphState &state, const Operation &operation) {
  const std::span<const u32> arguments = state.arguments_of(operation);
  for (u32 i = 0; i < arguments.size(); ++i) state.outputs[arguments[i]].uses += keeps_argument(state, operation, i);
  if (!keeps_results(operation)) return;
  for (const u32 index : operation.outputs()) ++state.outputs[index].uses;
}

/// Tells the runtime that the graph holds `x` only in case a further backward pass needs it. A read then leaves it
/// uncomputed.
void mark_spent(const Tensor &x);

}  // namespace primitiv::detail
