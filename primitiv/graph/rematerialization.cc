// Operations that are evaluated a second time when the backward pass reaches them.
#include "primitiv/graph/state.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

/// A copy of `x` that waits for `signal`. Without it, the planner would merge what is computed from `x` again with the
/// first time, or run it as early.
Tensor after(const Tensor &x, const Tensor &signal) {
  if (TensorInternals::is_weak(x) || !TensorInternals::has_storage(x) || &x.device() != &signal.device() ||
      !TensorInternals::has_storage(signal))
    return x;
  const Tensor element =
      TensorInternals::make(signal.device(), TensorInternals::value(signal), {}, {}, TensorInternals::offset(signal));
  return ops::cast(ops::map(ops::Op::SELECT, 1.f, x, element), ops::type_of(x));
}

}  // namespace

GraphState::Recomputing::Recomputing(GraphState &state) : state_(state), is_outermost_(state.open_region_ == NONE) {
  if (is_outermost_) state.open_region_ = static_cast<u32>(state.operations.size());
}

GraphState::Recomputing::~Recomputing() {
  if (is_outermost_) state_.open_region_ = NONE;
}

GraphState::Recomputed GraphState::recompute(u32 last, const Tensor &signal) {
  Recomputed again{operations[last].region(), {}, {}};
  for (u32 id = again.region; id <= last; ++id) {
    const Operation &operation = operations[id];
    if (operation.region() != again.region || !operation.is_evaluated) continue;
    const ops::Origin origin(operation.name());
    Tensors arguments = argument_values(operation);
    for (u32 i = 0; i < operation.argument_count(); ++i) {
      const u32 index = arguments_of(operation)[i];
      if (operations[outputs[index].operation].is_parameter) continue;
      if (!again.values.contains(index)) again.values[index] = after(*arguments[i], signal);
      arguments[i] = &again.values[index];
    }
    std::vector<Tensor> results(operation.output_count());
    call_forward(id, arguments, results, &again.saved[id]);
    for (u32 i = 0; i < operation.output_count(); ++i) {
      again.values[operation.first_output + i] = results[i].valid() ? results[i] : evaluate(operation.first_output + i);
    }
  }
  return again;
}

}  // namespace primitiv::detail
