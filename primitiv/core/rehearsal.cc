#include "primitiv/core/rehearsal.h"

#include "primitiv/core/access.h"
#include "primitiv/core/trace.h"

namespace primitiv::detail {
namespace {

thread_local Rehearsal *current = nullptr;

}  // namespace

Rehearsal::Rehearsal() : outer_(std::exchange(current, this)) {}

Rehearsal::~Rehearsal() {
  for (auto &[parameter, state] : parameters_) std::move(state).move_into(*parameter);
  parameters_.clear();
  rewind();
  current = outer_;
}

void Rehearsal::rewind() noexcept {
  for (const auto &[parameter, state] : parameters_) ParameterState(state).move_into(*parameter);
  for (const auto &[device, draws] : draws_) {
    Access::runtime(*device)->change_modes([count = draws](plan::Modes &modes) { modes.draws = count; });
  }
  next_held_ = 0;
}

bool Rehearsal::is_on() { return current != nullptr; }

void Rehearsal::note(Parameter &parameter) {
  if (current != nullptr) current->parameters_.try_emplace(&parameter, ParameterState::of(parameter));
}

void Rehearsal::note(Device &device) {
  if (current != nullptr) current->draws_.try_emplace(&device, Access::runtime(device)->modes().draws);
}

void Rehearsal::forget(Parameter &parameter) {
  if (current != nullptr) current->parameters_.erase(&parameter);
}

void Rehearsal::forget(Device &device) {
  if (current != nullptr) current->draws_.erase(&device);
}

Tensor Rehearsal::hold(const Tensor &x) {
  if (current == nullptr) return Trace::is_on() ? ops::map(ops::Op::HOLD, x) : x;
  if (current->next_held_ == current->held_.size()) current->held_.push_back(ops::map(ops::Op::HOLD, x));
  return current->held_[current->next_held_++];
}

}  // namespace primitiv::detail
