// Repeating a computation from one state, for the gradient checker.
#pragma once

#include <map>
#include <vector>

#include "primitiv/model/parameter_state.h"

namespace primitiv::detail {

/// Lets this thread run a function several times as if each were the first, and leave no trace. While a rehearsal
/// lives, it notes each parameter and each random sequence before it changes.
class StateSnapshot {
 public:
  StateSnapshot();
  StateSnapshot(const StateSnapshot &) = delete;
  StateSnapshot &operator=(const StateSnapshot &) = delete;
  ~StateSnapshot();

  /// Puts parameters and random sequences back.
  void rewind() noexcept;

  static bool is_on();
  /// These do nothing outside a rehearsal.
  static void note(Parameter &parameter);
  static void note(Device &device);
  static void forget(Parameter &parameter);
  static void forget(Device &device);
  /// `x`, or after a rewind what the same call gave the first time.
  static Tensor hold(const Tensor &x);

 private:
  StateSnapshot *outer_;
  std::map<Parameter *, ParameterState> parameters_;
  std::map<Device *, std::uint64_t> draws_;
  std::vector<Tensor> held_;
  std::size_t next_held_ = 0;
};

}  // namespace primitiv::detail
