// Lets a thread run a function several times from one state, and leave no trace. The gradient checker needs that.
#pragma once

#include <map>
#include <vector>

#include "primitiv/model/parameter_state.h"
#include "primitiv/tensor/context.h"

namespace primitiv::detail {

/// While it lives, it saves each parameter and each device's random sequence before this thread first changes it. Its
/// end puts them back.
class StateSnapshot final : StateObserver {
 public:
  StateSnapshot() : setting_(context.observer, this) {}
  ~StateSnapshot();

  /// Puts parameters and random sequences back.
  void restore() noexcept;

  /// If true, each call of `stop_gradient` after `restore` gives what the same call gave the first time. Finite
  /// differences then take its result for a constant, as the backward pass does.
  bool repeats_stopped_values = true;

 private:
  void before_draw(Device &device) override;
  void before_change(Parameter &parameter) override;
  void forget(Device &device) override { draws_.erase(&device); }
  void forget(Parameter &parameter) override { parameters_.erase(&parameter); }
  Tensor stopped(const Tensor &x) override;

  const ScopedSetting<StateObserver *> setting_;
  std::map<Parameter *, ParameterState> parameters_;
  std::map<Device *, std::uint64_t> draws_;
  std::vector<Tensor> stopped_values_;
  std::size_t next_stopped_ = 0;
};

}  // namespace primitiv::detail
