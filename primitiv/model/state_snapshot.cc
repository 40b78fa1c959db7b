#include "primitiv/model/state_snapshot.h"

#include "primitiv/tensor/internals.h"

namespace primitiv::detail {

StateSnapshot::~StateSnapshot() {
  for (auto &[parameter, state] : parameters_) std::move(state).move_into(*parameter);
  parameters_.clear();
  restore();
}

void StateSnapshot::restore() noexcept {
  for (const auto &[parameter, state] : parameters_) ParameterState(state).move_into(*parameter);
  for (const auto &[device, draws] : draws_) {
    TensorInternals::runtime(*device)->change_modes([count = draws](plan::Modes &modes) { modes.draws = count; });
  }
  next_stopped_ = 0;
}

void StateSnapshot::before_draw(Device &device) {
  draws_.try_emplace(&device, TensorInternals::runtime(device)->modes().draws);
}

void StateSnapshot::before_change(Parameter &parameter) {
  parameters_.try_emplace(&parameter, ParameterState::of(parameter));
}

Tensor StateSnapshot::stopped(const Tensor &x) {
  if (!repeats_stopped_values) return ops::map(ops::Op::STOP_GRADIENT, x);
  if (next_stopped_ == stopped_values_.size()) stopped_values_.push_back(ops::map(ops::Op::STOP_GRADIENT, x));
  return stopped_values_[next_stopped_++];
}

}  // namespace primitiv::detail
