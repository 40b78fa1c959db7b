// The insides of a parameter, for the parts of the library that load, update or own parameters.
#pragma once

#include <string_view>

#include "primitiv/model/parameter.h"

namespace primitiv::detail {

/// A parameter's tensors apart from it, so that a change can be prepared or undone as a whole.
struct ParameterState {
  /// A value in memory of its own, with a zero gradient and no statistics.
  static ParameterState fresh(const Tensor &value);
  /// NaN that takes no memory, for a parameter that is about to be loaded. `check` throws until it is.
  static ParameterState blank(Device &device, const Shape &shape, ElementType type = ElementType::F32);
  /// A value that takes no memory, and throws `cause` wherever it is read.
  static ParameterState lost(Device &device, const Shape &shape, ElementType type, const std::string &cause);
  static ParameterState of(const Parameter &p) {
    return {p.value_, p.gradient_, p.stats_, p.shape_, p.claims_, p.awaits_load_, p.has_loaded_stats_};
  }
  /// References to the statistics that the parameter keeps stay good.
  void move_into(Parameter &parameter) &&noexcept;

  /// Throws, with `name` in front, unless the parameter can be computed with, updated and saved: it is valid, it does
  /// not wait to be loaded, and its value has the shape that `init` or `load` gave it. It does no work on the device.
  static void check(std::string_view name, const Parameter &p);
  /// Whether its initializer was skipped, and nothing has been loaded or assigned since.
  static bool is_blank(const Parameter &p);

  /// Throws, with `name` in front, within a `MovingAverage::Scope`, whose end would undo a change to the value.
  static void check_not_averaged(std::string_view name, const Parameter &p);
  static bool is_averaged(const Parameter &p) { return !p.displaced_values_.empty(); }
  /// The value that the parameter has outside any `MovingAverage::Scope`.
  static const Tensor &trained_value(const Parameter &p) { return is_averaged(p) ? p.displaced_values_[0] : p.value(); }
  static std::vector<Tensor> &displaced_values(Parameter &p) { return p.displaced_values_; }
  /// The moving averages that have been made of it, the oldest first.
  static auto &averages(Parameter &p) { return p.averages_; }

  /// The statistic in which optimizers keep a 16-bit value in float32, so that small updates add up.
  static constexpr const char *MASTER_WEIGHT = "Parameter.master";
  /// The trained value in float32: the master weight wherever that still rounds to the value.
  static Tensor unrounded_value(const Parameter &p);
  /// The statistics of moving averages have names that start so.
  static constexpr const char *AVERAGE_PREFIX = "MovingAverage.";
  /// The statistic in which a file that was saved within a `MovingAverage::Scope` keeps the trained value.
  static constexpr const char *TRAINED_VALUE = "Parameter.trained";

  /// State that is saved but never trained, such as a running mean. `set_frozen` cannot thaw it.
  static void freeze_for_good(Parameter &p) { p.frozen_for_good_ = true; }
  static bool is_frozen_for_good(const Parameter &p) { return p.frozen_for_good_; }
  /// A layer's parameter, whose shape `Model::load` must not change.
  static void fix_shape(Parameter &p) { p.has_fixed_shape_ = true; }
  static bool has_fixed_shape(const Parameter &p) { return p.has_fixed_shape_; }
  /// How many axes PyTorch gives the value, since a Shape drops trailing 1s; -1 if that is unknown.
  static std::int8_t &pytorch_axes(Parameter &p) { return p.pytorch_axes_; }
  /// Of an adapter's `lora_B.weight`: the alpha that it is scaled by, which files record.
  static std::optional<float> lora_alpha(const Parameter &p) { return p.lora_alpha_; }
  static void set_lora_alpha(Parameter &p, float alpha) { p.lora_alpha_ = alpha; }

  static Tensor &value_of(Parameter &p) { return p.value_; }
  static std::map<std::string, Tensor> &statistics(Parameter &p) { return p.stats_; }
  /// Which optimizers the statistics belong to; see train/statistics_owner.h. Null if none has used them.
  using Claims = std::shared_ptr<const std::vector<StatisticsClaim>>;
  static Claims &claims_on(Parameter &p) { return p.claims_; }
  static bool came_with_statistics(const Parameter &p) { return p.has_loaded_stats_; }

  Tensor value, gradient;
  std::map<std::string, Tensor> stats = {};
  Shape shape;
  Claims claims = {};
  bool awaits_load = false, has_loaded_stats = false;
};

}  // namespace primitiv::detail
