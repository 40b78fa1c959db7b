// The steps of an update that come before and after an optimizer's own rule.
#include "primitiv/train/optimizer.h"

#include <cxxabi.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "primitiv/base/require.h"
#include "primitiv/graph/nan_checks.h"
#include "primitiv/io/checkpoint.h"
#include "primitiv/model/parameter_state.h"
#include "primitiv/tensor/ops/ops.h"
#include "primitiv/tensor/promotion.h"
#include "primitiv/train/clipping.h"
#include "primitiv/train/sparse_update.h"
#include "primitiv/train/statistics_owner.h"

namespace primitiv {

namespace {

using detail::ParameterState;

constexpr const char *EPOCH = "Optimizer.epoch", *LR_SCALE = "Optimizer.lr_scale",
                     *L2_STRENGTH = "Optimizer.l2_strength", *CLIP_THRESHOLD = "Optimizer.clip_threshold";

/// Runs `change` on the earlier states, and puts the parameters back if it throws. Values never change in place, so
/// this copies no data.
template <typename Change>
void all_or_nothing(const std::vector<Parameter *> &parameters, const Change &change) {
  std::vector<ParameterState> before;
  before.reserve(parameters.size());
  for (const Parameter *parameter : parameters) before.push_back(ParameterState::of(*parameter));
  try {
    change(before);
  } catch (...) {
    for (std::size_t i = 0; i < parameters.size(); ++i) std::move(before[i]).move_into(*parameters[i]);
    throw;
  }
}

/// Lists the value and each statistic, so that they can be rolled back if the step does not fit in memory.
void list_replacements(Parameter &parameter, const ParameterState &before, std::vector<ops::Replacement> &list) {
  list.push_back({before.value, parameter.value()});
  auto earlier = before.stats.begin();
  for (auto &[name, statistic] : ParameterState::statistics(parameter)) {
    // Unless the rule has added or dropped a statistic, both lists have the same names in the same order.
    if (earlier == before.stats.end() || earlier->first != name) earlier = before.stats.find(name);
    if (!statistic.valid()) continue;
    const bool is_new = earlier == before.stats.end();
    list.push_back({is_new ? ops::constant(statistic.device(), statistic.shape(), 0) : earlier++->second, statistic});
  }
}

bool is_16_bit(const Tensor &value) {
  return value.valid() && (value.type() == ElementType::BF16 || value.type() == ElementType::F16);
}

/// A rule computes in float32. Its result is rounded once to the type of the old value, and kept as master weight.
void store_new_value(Parameter &parameter, const Tensor &old) {
  ParameterState::check("Optimizer::update", parameter);
  Tensor &value = parameter.value();
  if (is_16_bit(old)) {
    value = detail::with_result_type(value, {ops::Type::F32, false});
    ParameterState::statistics(parameter)[ParameterState::MASTER_WEIGHT] = value;
  }
  detail::round_to_result_type({&value, 1}, {ops::type_of(old), true});
}

/// A file that was saved within a MovingAverage::Scope has the averages as its values, and the trained ones aside.
bool has_trained_value_aside(const Parameter &parameter) {
  return parameter.valid() && parameter.has_stats(ParameterState::TRAINED_VALUE);
}

void restore_trained_value(Parameter &parameter) {
  if (!has_trained_value_aside(parameter) || ParameterState::is_averaged(parameter)) return;
  const Tensor &trained = parameter.stats(ParameterState::TRAINED_VALUE);
  parameter.value() = detail::with_result_type(trained, {ops::type_of(parameter.value()), true});
  ParameterState::statistics(parameter).erase(ParameterState::TRAINED_VALUE);
}

float not_negative(const char *setting, float k) {
  PRIMITIV_REQUIRE(k >= 0, "Optimizer: the {} must not be negative, got {}", setting, k);
  return k;
}

float valid_factor(const char *setting, float k) {
  PRIMITIV_REQUIRE(!std::isinf(k), "Optimizer: the {} must be finite, got {}", setting, k);
  return not_negative(setting, k);
}

void check_group(const ParameterGroup &group) {
  valid_factor("learning rate scaling of a group", group.learning_rate_scaling);
  valid_factor("weight decay of a group", group.weight_decay.value_or(0));
}

std::string scale_key(const std::string &group) { return "Group." + group + ".lr_scale"; }
std::string decay_key(const std::string &group) { return "Group." + group + ".l2_strength"; }

float value_or(const std::unordered_map<std::string, float> &configs, const std::string &key, float absent) {
  const auto found = configs.find(key);
  return found == configs.end() ? absent : found->second;
}

}  // namespace

Optimizer::~Optimizer() {
  if (statistics_owner_ != nullptr) statistics_owner_->retire();
}

std::string Optimizer::class_name() const {
  const char *mangled = typeid(*this).name();
  const std::unique_ptr<char, void (*)(void *)> readable(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                         std::free);
  const std::string name = readable != nullptr ? readable.get() : mangled;
  const std::size_t scope_end = name.rfind("::", name.find('<'));
  return scope_end == std::string::npos ? name : name.substr(scope_end + 2);
}

void Optimizer::append_parameters(std::vector<Parameter *> &list, const Model &model) {
  for (const auto &[path, parameter] : model.get_all_parameters()) list.push_back(parameter);
}

void Optimizer::register_parameters(const std::vector<Parameter *> &parameters) {
  std::vector<Parameter *> added;
  std::unordered_set<const Parameter *> seen;
  for (Parameter *parameter : parameters) {
    if (!registered_.contains(*parameter) && seen.insert(parameter).second) added.push_back(parameter);
  }
  all_or_nothing(added, [&](const auto & /*before*/) {
    for (Parameter *parameter : added) {
      if (is_resuming_) restore_trained_value(*parameter);
      if (!parameter->frozen()) configure_and_note(*parameter);
    }
  });
  for (Parameter *parameter : added) {
    registration_order_.emplace_back(*parameter);
    registered_.insert(*parameter);
    unclaimed_.insert(*parameter);
    if (parameter->frozen()) unconfigured_.insert(*parameter);
  }
}

void Optimizer::register_group(const std::string &name, const ParameterGroup &settings,
                               const std::vector<Parameter *> &parameters) {
  check_group(settings);
  register_parameters(parameters);
  const ParameterGroup &group = parameter_groups_[name] = settings;
  for (Parameter *parameter : parameters) group_of_parameter_[*parameter] = &group;
}

// A parameter that was assigned to another takes its settings along, and the two are then updated once.
void Optimizer::follow_assignments() {
  if (std::ranges::none_of(registration_order_, &ParameterHandle::is_outdated)) return;
  registered_.clear();
  for (const ParameterHandle &old : std::exchange(registration_order_, {})) {
    if (old.get() == nullptr) continue;
    const ParameterHandle now(*old);
    if (registered_.insert(now).second) registration_order_.push_back(now);
    if (unconfigured_.erase(old) > 0) unconfigured_.insert(now);
    if (unclaimed_.erase(old) > 0) unclaimed_.insert(now);
    if (exempt_from_decay_.erase(old) > 0) exempt_from_decay_.insert(now);
    if (const auto group = group_of_parameter_.extract(old)) group_of_parameter_[now] = group.mapped();
  }
}

detail::StatisticsOwner &Optimizer::statistics_owner() {
  if (statistics_owner_ == nullptr) statistics_owner_ = std::make_shared<detail::StatisticsOwner>(name_of_rule());
  return *statistics_owner_;
}

void Optimizer::configure_and_note(Parameter &parameter) {
  const ParameterState before = ParameterState::of(parameter);
  configure_parameter(parameter);
  statistics_owner().note_changes(before.stats, parameter);
}

// This waits for the first update, since a program that resumes may load the model, load the optimizer and register
// the parameters in any order.
bool Optimizer::claim_statistics() {
  detail::StatisticsOwner &owner = statistics_owner();
  std::vector<Parameter *> parameters;
  for (const ParameterHandle &handle : registration_order_) {
    Parameter &parameter = *handle;
    if (!parameter.valid() || owner.holds(parameter)) continue;
    const bool is_left_to_another = parameter.frozen() && !is_resuming_ && owner.is_used_only_by_others(parameter);
    if (!is_left_to_another) parameters.push_back(&parameter);
  }
  all_or_nothing(parameters, [&](const auto & /*before*/) {
    for (Parameter *parameter : parameters) {
      PRIMITIV_REQUIRE(!is_resuming_ || !has_trained_value_aside(*parameter),
                       "Optimizer: the model was saved within a MovingAverage::Scope, and holds the averages; load the "
                       "optimizer after the model, which brings back the trained weights");
      ParameterState::statistics(*parameter).erase(ParameterState::TRAINED_VALUE);
      const bool distrusts_file = statistics_need_epoch() && unclaimed_.contains(*parameter);
      using enum detail::StatisticsOwner::Inherit;
      const bool has_dropped = owner.claim(*parameter, is_resuming_ ? ALL : distrusts_file ? NOTHING : LOADED);
      if (has_dropped && !unconfigured_.contains(*parameter)) configure_and_note(*parameter);
    }
  });
  for (Parameter *parameter : parameters) unclaimed_.erase(*parameter);
  return !parameters.empty();
}

void Optimizer::set_epoch(std::uint32_t epoch) {
  epoch_ = std::make_shared<std::atomic<std::uint32_t>>(epoch);
  is_resuming_ = epoch > 0;
  for (const ParameterHandle &handle : registration_order_) {
    if (Parameter *parameter = handle.get(); parameter != nullptr && is_resuming_) restore_trained_value(*parameter);
  }
}

ParameterGroup Optimizer::settings_of(Parameter &parameter) const {
  const ParameterHandle handle(parameter);
  const auto found = group_of_parameter_.find(handle);
  ParameterGroup settings{1, l2_strength_};
  if (found != group_of_parameter_.end())
    settings = {found->second->learning_rate_scaling, found->second->weight_decay.value_or(l2_strength_)};
  if (exempt_from_decay_.contains(handle)) settings.weight_decay = 0;
  return settings;
}

void Optimizer::reset_gradients() {
  for (const ParameterHandle &parameter : registration_order_) parameter->reset_gradient();
}

void Optimizer::decay_parameter(float /*scale*/, float strength, Parameter &parameter) {
  parameter.gradient() = ops::add(parameter.gradient(), ops::mul(strength, parameter.value()));
}

void Optimizer::record_update(const std::vector<Parameter *> &parameters) {
  const float scale =
      rate_schedule_ ? lr_scale_ * valid_factor("schedule's factor", rate_schedule_(get_epoch())) : lr_scale_;
  for (Parameter *parameter : parameters) {
    if (!unconfigured_.empty() && unconfigured_.contains(*parameter)) configure_and_note(*parameter);
  }
  // An invalid parameter is an error only where something needs its tensors, which a rule of the user's may not.
  for (Parameter *parameter : parameters) {
    PRIMITIV_REQUIRE(!parameter->valid() || parameter->gradient().shape() == parameter->shape(),
                     "Optimizer::update: a gradient must have its parameter's shape {}, got {}",
                     parameter->shape().to_string(), parameter->gradient().shape().to_string());
    if (is_16_bit(ParameterState::value_of(*parameter)))
      parameter->value() = ParameterState::unrounded_value(*parameter);
    const auto [factor, decay] = settings_of(*parameter);
    if (decay > 0) decay_parameter(scale * factor, *decay, *parameter);
  }
  if (clip_threshold_ > 0 && !parameters.empty()) {
    for (const Parameter *parameter : parameters) parameter->gradient().check_valid();
    detail::clip_gradients(parameters, clip_threshold_);
  }
  for (Parameter *parameter : parameters)
    update_parameter(scale * settings_of(*parameter).learning_rate_scaling, *parameter);
  if (!detail::is_checking()) return;
  for (const Parameter *parameter : parameters) {
    if (parameter->valid()) detail::check_update(parameter->value(), parameter->gradient());
  }
}

void Optimizer::update() {
  // `set_configs` takes any numbers, so that every file opens.
  set_learning_rate_scaling(lr_scale_);
  set_weight_decay(l2_strength_);
  set_gradient_clipping(clip_threshold_);
  for (const auto &[name, group] : parameter_groups_) check_group(group);
  check_rule_settings();
  follow_assignments();

  const ops::Origin origin("Optimizer::update");
  const detail::ScopedSetting keeps_layouts(detail::context.follows_layouts, false);
  const detail::IdleRows idle_rows = detail::idle_rows_of(*this);
  std::vector<Parameter *> trained, tables, skipped;
  trained.reserve(registration_order_.size());
  for (const ParameterHandle &handle : registration_order_) {
    Parameter &parameter = *handle;
    using enum detail::UpdateScope;
    detail::UpdateScope scope = NOTHING;
    if (!parameter.frozen()) {
      if (parameter.valid()) ParameterState::check("Optimizer::update", parameter);
      ParameterState::check_not_averaged("Optimizer::update", parameter);
      scope = detail::update_scope(idle_rows, parameter);
      if (scope != ALL && settings_of(parameter).weight_decay > 0) scope = ALL;
    }
    (scope == NOTHING ? skipped : trained).push_back(&parameter);
    if (scope == ROWS) tables.push_back(&parameter);
  }
  const bool has_new_claims = claim_statistics();
  for (Parameter *parameter : skipped) {
    if (statistics_owner_->holds(*parameter)) skip_frozen_parameter(*parameter);
  }
  // The old values are released before the step ends, so that the new ones can take their memory.
  all_or_nothing(trained, [&](const std::vector<ParameterState> &before) {
    for (Parameter *table : tables) configure_parameter(*table);
    detail::SparseUpdate sparse(tables, tables.empty() ? "" : name_of_rule() + '.');
    record_update(trained);
    std::vector<ops::Replacement> replacements;
    replacements.reserve(3 * trained.size());
    for (std::size_t i = 0, next_table = 0; i < trained.size(); ++i) {
      if (!trained[i]->valid() || !before[i].value.valid()) continue;
      const bool is_table = next_table < tables.size() && tables[next_table] == trained[i];
      next_table += is_table;
      if (has_new_claims && !is_table) statistics_owner_->note_changes(before[i].stats, *trained[i]);
      store_new_value(*trained[i], before[i].value);
      if (!is_table) list_replacements(*trained[i], before[i], replacements);
    }
    ops::make_revocable(replacements);
    sparse.write_back();
  });
  std::erase_if(unconfigured_, [](const ParameterHandle &parameter) { return !parameter->frozen(); });
  is_resuming_ = false;
  ++*epoch_;
  ops::StepCount count = epoch_;
  std::ranges::copy_if(skipped, std::back_inserter(trained), [](const Parameter *p) { return !p->frozen(); });
  for (Device *device : detail::devices_of(trained)) ops::end_step(*device, std::exchange(count, nullptr));
}

void Optimizer::set_learning_rate_scaling(float scale) { lr_scale_ = valid_factor("learning rate scaling", scale); }
void Optimizer::set_weight_decay(float strength) { l2_strength_ = valid_factor("weight decay", strength); }
void Optimizer::set_gradient_clipping(float threshold) {
  clip_threshold_ = not_negative("clipping threshold", threshold);
}

void Optimizer::get_configs(std::unordered_map<std::string, std::uint32_t> &uint_configs,
                            std::unordered_map<std::string, float> &float_configs) const {
  uint_configs.emplace(EPOCH, get_epoch());
  float_configs.insert({{LR_SCALE, lr_scale_}, {L2_STRENGTH, l2_strength_}, {CLIP_THRESHOLD, clip_threshold_}});
  for (const auto &[name, group] : parameter_groups_) {
    float_configs.emplace(scale_key(name), group.learning_rate_scaling);
    if (group.weight_decay) float_configs.emplace(decay_key(name), *group.weight_decay);
  }
}

void Optimizer::set_configs(const std::unordered_map<std::string, std::uint32_t> &uint_configs,
                            const std::unordered_map<std::string, float> &float_configs) {
  if (uint_configs.contains(EPOCH)) set_epoch(uint_configs.at(EPOCH));
  lr_scale_ = value_or(float_configs, LR_SCALE, lr_scale_);
  l2_strength_ = value_or(float_configs, L2_STRENGTH, l2_strength_);
  clip_threshold_ = value_or(float_configs, CLIP_THRESHOLD, clip_threshold_);
  for (auto &[name, group] : parameter_groups_) {
    group.learning_rate_scaling = value_or(float_configs, scale_key(name), group.learning_rate_scaling);
    if (float_configs.contains(decay_key(name))) group.weight_decay = float_configs.at(decay_key(name));
  }
}

void Optimizer::save(const std::string &path) const {
  std::unordered_map<std::string, std::uint32_t> uints;
  std::unordered_map<std::string, float> floats;
  get_configs(uints, floats);
  io::naming_file("save", path, [&] {
    io::write_checkpoint(path,
                         {{io::OPTIMIZER_PART}, {}, {uints.begin(), uints.end()}, {floats.begin(), floats.end()}, {}});
  });
}

void Optimizer::load(const std::string &path) {
  const io::Checkpoint saved =
      io::naming_file("load", path, [&] { return io::read_checkpoint(path, io::OPTIMIZER_PART); });
  set_configs({saved.uint_configs.begin(), saved.uint_configs.end()},
              {saved.float_configs.begin(), saved.float_configs.end()});
}

}  // namespace primitiv
