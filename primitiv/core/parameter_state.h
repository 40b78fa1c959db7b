// The insides of a parameter, for the parts of the library that load, update or own parameters.
#pragma once

#include <atomic>

#include "primitiv/core/parameter.h"

namespace primitiv::detail {

/// A parameter's tensors apart from it, so that a change can be prepared or undone as a whole.
struct ParameterState {
  /// A value in memory of its own, with a zero gradient and no statistics.
  static ParameterState fresh(const Tensor &value);
  /// NaN that takes no memory, for a parameter that is about to be loaded.
  static ParameterState blank(Device &device, const Shape &shape, ElementType type = ElementType::F32);
  static ParameterState of(const Parameter &p) { return {p.value_, p.gradient_, p.stats_}; }
  /// References to the statistics that the parameter keeps stay good.
  void move_into(Parameter &parameter) &&noexcept;

  /// State that is saved but never trained, such as a running mean. `set_frozen` cannot thaw it.
  static void freeze_for_good(Parameter &p) { p.frozen_for_good_ = true; }
  static bool is_frozen_for_good(const Parameter &p) { return p.frozen_for_good_; }
  /// A layer's parameter, whose shape `Model::load` must not change.
  static void fix_shape(Parameter &p) { p.has_fixed_shape_ = true; }
  static bool has_fixed_shape(const Parameter &p) { return p.has_fixed_shape_; }
  /// How many axes PyTorch gives the value, since a Shape drops trailing 1s; -1 if that is unknown.
  static std::int8_t &pytorch_axes(Parameter &p) { return p.pytorch_axes_; }

  /// While it is above 0, the parameters that this thread gives an initializer are left blank.
  static inline thread_local int skips_initializers = 0;

  /// A clock that each update of a parameter advances, to tell what was recorded before one.
  static std::uint64_t now() { return clock_.load(std::memory_order_relaxed); }
  static void mark_updated(Parameter &p) { p.updated_at_ = ++clock_; }
  static bool is_updated_since(const Parameter &p, std::uint64_t time) { return p.updated_at_ > time; }

  static Tensor &value_of(Parameter &p) { return p.value_; }
  static std::map<std::string, Tensor> &statistics(Parameter &p) { return p.stats_; }

  Tensor value, gradient;
  std::map<std::string, Tensor> stats;

 private:
  static inline std::atomic<std::uint64_t> clock_ = 0;
};

}  // namespace primitiv::detail
