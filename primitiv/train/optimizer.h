// What all optimizers share: the parameters, weight decay, clipping and the scale of the learning rate.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "primitiv/model/model.h"
#include "primitiv/model/parameter.h"
#include "primitiv/train/schedules.h"

namespace primitiv {

namespace detail {
class StatisticsOwner;
}

namespace nn {
class Run;
}

/// The settings of some of an optimizer's parameters.
struct ParameterGroup {
  float learning_rate_scaling = 1;         ///< A further factor on the rate.
  std::optional<float> weight_decay = {};  ///< In place of the optimizer's.
};

/// The base of all optimizers, which update parameters from their gradients. It owns none of the parameters, and leaves
/// frozen ones alone. It starts with fresh statistics, unless it resumes an earlier optimizer: call `load`,
/// `set_configs` or `set_epoch` to say so, each of which gives it a number of updates.
class PRIMITIV_API Optimizer {
 public:
  Optimizer() = default;
  Optimizer(const Optimizer &) = delete;
  Optimizer &operator=(const Optimizer &) = delete;
  virtual ~Optimizer();

  /// Registers Parameters, and those that Models hold now, each once. Missing statistics start as zeros.
  /// Throws, registering none, if one that needs statistics is invalid.
  template <typename... Members>
  void add(Members &...members) {
    register_parameters(parameters_of(members...));
  }
  /// Turns weight decay off for Parameters, and for those that Models hold now.
  template <typename... Members>
  void exempt_from_decay(Members &...members) {
    for (Parameter *parameter : parameters_of(members...)) exempt_from_decay_.insert(*parameter);
  }
  /// Registers Parameters and Models as `add` does, and moves them into the group of that name, which gets these
  /// settings. They are saved with the optimizer's. Throws as `add` does, and on a setting that is negative or not
  /// finite.
  template <typename... Members>
  void add_group(const std::string &name, const ParameterGroup &settings, Members &...members) {
    register_group(name, settings, parameters_of(members...));
  }

  /// Sets the gradient of each registered parameter to zero.
  void reset_gradients();
  /// Applies weight decay, clipping and the rule, in the order of registration, and counts an epoch. It waits for
  /// nothing and does not zero the gradients. If the rule throws, no parameter has changed. If the step does not
  /// fit in memory, a later call throws, and values, statistics and the epoch are those from before it. A 16-bit
  /// parameter is updated in a float32 copy, its master weight. Throws within a `MovingAverage::Scope`.
  void update();

  /// The number of updates made.
  std::uint32_t get_epoch() const { return *epoch_; }
  /// Sets the number of updates made, to resume an earlier optimizer.
  void set_epoch(std::uint32_t epoch);
  /// The factor on the learning rate, which is 1 at first.
  float get_learning_rate_scaling() const { return lr_scale_; }
  /// Sets that factor. Throws unless it is finite and not negative.
  void set_learning_rate_scaling(float scale);
  /// The strength of weight decay, which is 0 at first.
  float get_weight_decay() const { return l2_strength_; }
  /// From now on each gradient gains `strength` times the value. Throws unless it is finite and not negative.
  void set_weight_decay(float strength);
  /// The threshold of gradient clipping. At first it is 0, which turns clipping off.
  float get_gradient_clipping() const { return clip_threshold_; }
  /// From now on all gradients together are scaled down to this L2 norm if they exceed it. Throws on a negative number
  /// or NaN.
  void set_gradient_clipping(float threshold);
  /// The schedule of the learning rate, which is empty if there is none.
  const optimizers::Schedule &get_schedule() const { return rate_schedule_; }
  /// Multiplies the learning rate by `schedule(get_epoch())` in each update. An empty schedule turns that off.
  void set_schedule(optimizers::Schedule schedule) { rate_schedule_ = std::move(schedule); }

  /// Inserts the settings by name, overwriting nothing.
  virtual void get_configs(std::unordered_map<std::string, std::uint32_t> &uint_configs,
                           std::unordered_map<std::string, float> &float_configs) const;
  /// Takes the settings that are present and ignores unknown names. `update` throws if one is out of its range.
  virtual void set_configs(const std::unordered_map<std::string, std::uint32_t> &uint_configs,
                           const std::unordered_map<std::string, float> &float_configs);
  /// Writes the settings and the number of updates, with the guarantees of `Model::save`. The statistics are saved with
  /// the parameters.
  void save(const std::string &path) const;
  /// Reads what `save` wrote. Throws, changing nothing, if the file is damaged or of another kind.
  void load(const std::string &path);

 private:
  friend class nn::Run;

  /// Called for a parameter when it is registered or, if it is frozen then, before its first update. It is called
  /// again if the statistics that it found were another optimizer's, once those are out of the way.
  virtual void configure_parameter(Parameter &parameter) = 0;
  /// The rule, with `scale` as the factor on its learning rate.
  virtual void update_parameter(float scale, Parameter &parameter) = 0;
  virtual void decay_parameter(float scale, float strength, Parameter &parameter);
  /// Called before each update, to throw if a setting is out of its range.
  virtual void check_rule_settings() const {}
  /// Called in place of the rule for a frozen parameter, and for one that a built-in rule skips for lack of a gradient.
  virtual void skip_frozen_parameter(Parameter & /*parameter*/) {}
  /// Optimizers that have this name in common use the same statistics.
  virtual std::string name_of_rule() const { return class_name(); }
  /// Whether the statistics mean nothing without the number of updates that made them.
  virtual bool statistics_need_epoch() const { return false; }

  /// The name of the most derived class, without its namespace.
  std::string class_name() const;

  static void append_parameters(std::vector<Parameter *> &list, Parameter &parameter) { list.push_back(&parameter); }
  static void append_parameters(std::vector<Parameter *> &list, const Model &model);
  template <typename... Members>
  static std::vector<Parameter *> parameters_of(Members &...members) {
    std::vector<Parameter *> list;
    (append_parameters(list, members), ...);
    return list;
  }
  void register_parameters(const std::vector<Parameter *> &parameters);
  void register_group(const std::string &name, const ParameterGroup &settings,
                      const std::vector<Parameter *> &parameters);
  void follow_assignments();
  detail::StatisticsOwner &statistics_owner();
  void configure_and_note(Parameter &parameter);
  /// Gives each parameter this optimizer's own statistics, and says whether any had other ones.
  bool claim_statistics();
  ParameterGroup settings_of(Parameter &parameter) const;
  void record_update(const std::vector<Parameter *> &parameters);

  using ParameterHandle = detail::Handle<Parameter>;
  std::vector<ParameterHandle> registration_order_;
  std::set<ParameterHandle> registered_, unconfigured_, unclaimed_, exempt_from_decay_;
  std::map<std::string, ParameterGroup> parameter_groups_;
  std::map<ParameterHandle, const ParameterGroup *> group_of_parameter_;
  optimizers::Schedule rate_schedule_;
  /// Shared with the steps that have yet to run, since one that is refused does not count.
  std::shared_ptr<std::atomic<std::uint32_t>> epoch_ = std::make_shared<std::atomic<std::uint32_t>>(0);
  std::shared_ptr<detail::StatisticsOwner> statistics_owner_;
  bool is_resuming_ = false;  ///< It has been given a number of updates, and has made none since.
  float lr_scale_ = 1, l2_strength_ = 0, clip_threshold_ = 0;
};

}  // namespace primitiv
