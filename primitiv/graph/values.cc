#include "primitiv/graph/values.h"

#include "primitiv/tensor/internals.h"

namespace primitiv::detail {

void store_value(GraphState &state, Output &output, Tensor &&value) {
  if (output.stored == NONE && state.first_free_stored == NONE) {
    state.stored.emplace_back(std::move(value));
    output.stored = static_cast<u32>(state.stored.size() - 1);
    return;
  }
  if (output.stored == NONE) {
    output.stored = std::exchange(state.first_free_stored, state.stored[state.first_free_stored].next_free);
  }
  state.stored[output.stored].value = std::move(value);
}

void drop_value(GraphState &state, Output &output) {
  if (output.is_external) return;  // An operation that is evaluated again must find the same snapshot.
  if (output.stored != NONE) {
    StoredValue &stored = state.stored[output.stored];
    stored.value.invalidate();
    stored.spent_uses = 0;
    stored.next_free = std::exchange(state.first_free_stored, std::exchange(output.stored, NONE));
  }
  if (output.holds_stack && --state.stacks[output.stack].holders == 0) state.stacks[output.stack].value.invalidate();
  output.holds_stack = false;
}

const Tensor &store_row(GraphState &state, Output &output) {
  const Tensor row = ops::slice(state.stacks[output.stack].value, ops::BATCH, output.row, output.row + 1);
  store_value(state, output, with_result_type(row, output.typing));
  return state.stored[output.stored].value;
}

const Tensor &present_value(const GraphState &state, const Output &output) {
  const Operation &operation = state.operations[output.operation];
  const Tensor &value = operation.function->external_value(output.row);
  PRIMITIV_REQUIRE(output.placement->is(TensorInternals::shape(value), value.device()),
                   "{}: the value must keep the shape {} and the device that its node was made with, got {}",
                   operation.name(), output.shape().to_string(), value.shape().to_string());
  return value;
}

void mark_spent(const Tensor &x) {
  if (!x.valid()) return;
  Value &value = *TensorInternals::value(x);
  if (value.state == Value::State::PENDING) ++value.spent_owners;
}

}  // namespace primitiv::detail
