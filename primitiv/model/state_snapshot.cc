#include "primitiv/model/state_snapshot.h"

#include "primitiv/autodiff/trace.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

thread_local StateSnapshot *current = nullptr;

}  // namespace

StateSnapshot::StateSnapshot() : outer_(std::exchange(current, this)) {}

StateSnapshot::~StateSnapshot() {
  for (auto &[parameter, state] : parameters_) std::move(state).move_into(*parameter);
  parameters_.clear();
  rewind();
  current = outer_;
}

void StateSnapshot::rewind() noexcept {
  for (const auto &[parameter, state] : parameters_) ParameterState(state).move_into(*parameter);
  for (const auto &[device, draws] : draws_) {
    TensorInternals::runtime(*device)->change_modes([count = draws](plan::Modes &modes) { modes.draws = count; });
  }
  next_held_ = 0;
}

bool StateSnapshot::is_on() { return current != nullptr; }

void StateSnapshot::note(Parameter &parameter) {
  if (current != nullptr) current->parameters_.try_emplace(&parameter, ParameterState::of(parameter));
}

void StateSnapshot::note(Device &device) {
  if (current != nullptr) current->draws_.try_emplace(&device, TensorInternals::runtime(device)->modes().draws);
}

void StateSnapshot::forget(Parameter &parameter) {
  if (current != nullptr) current->parameters_.erase(&parameter);
}

void StateSnapshot::forget(Device &device) {
  if (current != nullptr) current->draws_.erase(&device);
}

Tensor StateSnapshot::hold(const Tensor &x) {
  if (current == nullptr) return Trace::is_on() ? ops::map(ops::Op::HOLD, x) : x;
  if (current->next_held_ == current->held_.size()) current->held_.push_back(ops::map(ops::Op::HOLD, x));
  return current->held_[current->next_held_++];
}

}  // namespace primitiv::detail
