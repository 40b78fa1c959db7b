#include "primitiv/graph/forward.h"

#include "primitiv/graph/nan_checks.h"
#include "primitiv/graph/values.h"

namespace primitiv::detail {

bool call_forward(GraphState &state, u32 id, std::span<const Tensor *const> arguments, std::span<Tensor> results,
                  TensorList *saved) {
  const Operation &operation = state.operations[id];
  const Typing typing = state.outputs[operation.first_output].typing;
  Forward call{operation.name(), arguments, typing.type, saved, state.ids_of(operation)};
  const ops::RngReplay replay(state.draws, id);
  operation.function->forward(call, results);
  round_to_result_type(results, typing);
  return call.has_saved;
}

void run_operation(GraphState &state, u32 id) {
  Operation &operation = state.operations[id];
  const ops::Origin origin(operation.name());
  const TensorPointers arguments = values_of(state, state.arguments_of(operation));
  Tensor single;
  TensorList several, saved;
  if (operation.output_count() != 1) several.resize(operation.output_count());
  const std::span<Tensor> results = operation.output_count() == 1 ? std::span(&single, 1) : several;
  operation.saves = call_forward(state, id, arguments, results, operation.is_retained ? &saved : nullptr);
  if (is_checking()) check_forward(state, id, arguments, results);

  if (!saved.empty()) {
    state.saved.emplace_back(std::move(saved));
    operation.saved = static_cast<u32>(state.saved.size() - 1);
  }
  for (u32 i = 0; i < results.size(); ++i) {
    Output &output = state.outputs[operation.first_output + i];
    if (output.uses > 0 && results[i].valid()) store_value(state, output, std::move(results[i]));
  }
  mark_evaluated(state, operation);
}

void mark_evaluated(GraphState &state, Operation &operation) {
  operation.is_evaluated = true;
  operation.stage = state.stage;
  if (operation.may_join_batch) state.batchable_count -= operation.function->batchable_calls();
  operation.may_join_batch = false;
  for (const u32 index : state.arguments_of(operation)) release(state, index);
}

}  // namespace primitiv::detail
