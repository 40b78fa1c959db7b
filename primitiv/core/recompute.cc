// Operations that are evaluated a second time when the backward pass reaches them.
#include "primitiv/core/access.h"
#include "primitiv/core/graph_state.h"

namespace primitiv::detail {
namespace {

/// A copy of `x` that waits for `signal`. Without it, the planner would merge what is computed from `x` again with the
/// first time, or run it as early.
Tensor after(const Tensor &x, const Tensor &signal) {
  if (Access::is_weak(x) || !Access::has_storage(x) || &x.device() != &signal.device() || !Access::has_storage(signal))
    return x;
  const Tensor element = Access::make(signal.device(), Access::value(signal), {}, {}, Access::offset(signal));
  return ops::cast(ops::map(ops::Op::SELECT, 1.f, x, element), ops::type_of(x));
}

}  // namespace

GraphState::Recomputing::Recomputing(GraphState &state) : state_(state), is_outermost_(state.open_region_ == NONE) {
  if (is_outermost_) state.open_region_ = static_cast<u32>(state.operations.size());
}

GraphState::Recomputing::~Recomputing() {
  if (is_outermost_) state_.open_region_ = NONE;
}

GraphState::Replay GraphState::replay(u32 last, const Tensor &signal) {
  Replay replay{operations[last].region(), {}, {}};
  for (u32 id = replay.region; id <= last; ++id) {
    const Operation &operation = operations[id];
    if (operation.region() != replay.region || !operation.is_evaluated) continue;
    const ops::Origin origin(operation.name());
    Tensors arguments = argument_values(operation);
    for (u32 i = 0; i < operation.argument_count(); ++i) {
      const u32 index = arguments_of(operation)[i];
      if (operations[outputs[index].operation].is_parameter) continue;
      if (!replay.values.contains(index)) replay.values[index] = after(*arguments[i], signal);
      arguments[i] = &replay.values[index];
    }
    std::vector<Tensor> results(operation.output_count());
    call_forward(id, arguments, results, &replay.saved[id]);
    for (u32 i = 0; i < operation.output_count(); ++i) {
      replay.values[operation.first_output + i] =
          results[i].valid() ? results[i] : value_of(operation.first_output + i);
    }
  }
  return replay;
}

}  // namespace primitiv::detail
