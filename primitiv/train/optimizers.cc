// The update rules. Each is elementwise and reads nothing back, so it fuses into one kernel. Rates are kernel
// arguments, so a schedule compiles nothing.
#include "primitiv/train/optimizers.h"

#include <cmath>

#include "primitiv/base/require.h"
#include "primitiv/model/parameter_state.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv {

namespace detail {

ListedOptimizer::ListedOptimizer(const std::string &name, std::initializer_list<ListedSetting> settings,
                                 std::initializer_list<const char *> statistics)
    : name_(name), settings_(settings) {
  for (ListedSetting &setting : settings_) setting.name.insert(0, name + '.');
  for (const char *statistic : statistics) statistics_.push_back(name + '.' + statistic);
  ListedOptimizer::check_rule_settings();
}

void ListedOptimizer::check_rule_settings() const {
  constexpr const char *RANGES[] = {"finite and not negative", "in [0, 1]", "in [0, 1)"};
  for (const auto &[name, value, bound] : settings_) {
    const bool is_within[] = {std::isfinite(value), value <= 1, value < 1};
    PRIMITIV_REQUIRE(value >= 0 && is_within[bound], "Optimizer: {} must be {}, got {}", name, RANGES[bound], value);
  }
}

void ListedOptimizer::get_configs(std::unordered_map<std::string, std::uint32_t> &uint_configs,
                                  std::unordered_map<std::string, float> &float_configs) const {
  Optimizer::get_configs(uint_configs, float_configs);
  for (const ListedSetting &setting : settings_) float_configs.emplace(setting.name, setting.value);
}

void ListedOptimizer::set_configs(const std::unordered_map<std::string, std::uint32_t> &uint_configs,
                                  const std::unordered_map<std::string, float> &float_configs) {
  Optimizer::set_configs(uint_configs, float_configs);
  for (auto &[key, value, bound] : settings_) {
    if (const auto found = float_configs.find(key); found != float_configs.end()) value = found->second;
  }
}

Tensor &ListedOptimizer::listed_statistic(Parameter &parameter, std::size_t i) const {
  const std::string &name = statistics_[i];
  if (!parameter.has_stats(name)) parameter.add_stats(name, parameter.shape());
  Tensor &statistic = parameter.stats(name);
  PRIMITIV_REQUIRE(statistic.shape() == parameter.shape(),
                   "Optimizer: the statistic {} must have its parameter's shape {}, got {}", name,
                   parameter.shape().to_string(), statistic.shape().to_string());
  return statistic;
}

void ListedOptimizer::configure_parameter(Parameter &parameter) {
  for (std::size_t i = 0; i < statistics_.size(); ++i) listed_statistic(parameter, i);
}

}  // namespace detail

namespace optimizers {

namespace {

Tensor square(const Tensor &x) { return ops::mul(x, x); }
Tensor root(const Tensor &x) { return ops::map(ops::Op::SQRT, x); }

void move_towards(Tensor &mean, const Tensor &x, float keep) {
  mean = ops::add(ops::mul(keep, mean), ops::mul(1 - keep, x));
}

void descend(Parameter &parameter, float rate, const Tensor &direction) {
  parameter.value() = ops::sub(parameter.value(), ops::mul(rate, direction));
}

Tensor normalized(const Tensor &x, const Tensor &squares, float eps) {
  return ops::div(x, ops::add(root(squares), eps));
}

/// How many updates Adam's moments of one parameter have had. That is the epoch unless one of these two statistics
/// says otherwise. Neither changes from one update to the next, so a step that is rolled back leaves them right.
class OwnUpdates {
 public:
  OwnUpdates(Parameter &parameter, std::uint32_t epoch)
      : parameter_(parameter), statistics_(detail::ParameterState::statistics(parameter)), epoch_(epoch) {}

  void start() { set_missed(epoch_); }
  void pause() {
    if (!parameter_.has_stats(PAUSED_AT)) write(PAUSED_AT, epoch_ - missed());
  }
  std::uint32_t resume() {
    if (parameter_.has_stats(PAUSED_AT)) {
      set_missed(epoch_ - read(PAUSED_AT));
      statistics_.erase(PAUSED_AT);
    }
    return epoch_ - missed();
  }

 private:
  static constexpr const char *MISSED = "Adam.missed", *PAUSED_AT = "Adam.paused_at";

  std::uint32_t missed() { return parameter_.has_stats(MISSED) ? read(MISSED) : 0; }
  void set_missed(std::uint32_t count) { count > 0 ? write(MISSED, count) : void(statistics_.erase(MISSED)); }

  /// At most the epoch, which may have been set back. Writing it again keeps it on the host, where reads are free.
  std::uint32_t read(const char *name) {
    const double stored = parameter_.stats(name).to_float();
    const std::uint32_t count = stored >= 0 ? static_cast<std::uint32_t>(std::min<double>(stored, epoch_)) : 0;
    write(name, count);
    return count;
  }
  void write(const char *name, std::uint32_t count) {
    const auto number = static_cast<float>(count);
    statistics_[name] = ops::upload(parameter_.device(), {}, &number);
  }

  Parameter &parameter_;
  std::map<std::string, Tensor> &statistics_;
  const std::uint32_t epoch_;
};

}  // namespace

SGD::SGD(float eta) : ListedOptimizer("SGD", {{"eta", eta}}, {}) {}

void SGD::update_parameter(float scale, Parameter &parameter) {
  descend(parameter, scale * eta(), parameter.gradient());
}

MomentumSGD::MomentumSGD(float eta, float momentum)
    : ListedOptimizer("MomentumSGD", {{"eta", eta}, {"momentum", momentum, ListedSetting::UP_TO_ONE}}, {"m"}) {}

void MomentumSGD::update_parameter(float scale, Parameter &parameter) {
  Tensor &m = listed_statistic(parameter, 0);
  m = ops::sub(ops::mul(momentum(), m), ops::mul(scale * eta(), parameter.gradient()));
  parameter.value() = ops::add(parameter.value(), m);
}

AdaGrad::AdaGrad(float eta, float eps) : ListedOptimizer("AdaGrad", {{"eta", eta}, {"eps", eps}}, {"m"}) {}

void AdaGrad::update_parameter(float scale, Parameter &parameter) {
  const Tensor &g = parameter.gradient();
  Tensor &m = listed_statistic(parameter, 0);
  m = ops::add(m, square(g));
  descend(parameter, scale * eta(), normalized(g, m, eps()));
}

RMSProp::RMSProp(float eta, float alpha, float eps)
    : ListedOptimizer("RMSProp", {{"eta", eta}, {"alpha", alpha, ListedSetting::UP_TO_ONE}, {"eps", eps}}, {"m"}) {}

void RMSProp::update_parameter(float scale, Parameter &parameter) {
  const Tensor &g = parameter.gradient();
  Tensor &m = listed_statistic(parameter, 0);
  move_towards(m, square(g), alpha());
  descend(parameter, scale * eta(), normalized(g, m, eps()));
}

AdaDelta::AdaDelta(float rho, float eps)
    : ListedOptimizer("AdaDelta", {{"rho", rho, ListedSetting::UP_TO_ONE}, {"eps", eps}}, {"m1", "m2"}) {}

void AdaDelta::update_parameter(float scale, Parameter &parameter) {
  const Tensor &g = parameter.gradient();
  Tensor &m1 = listed_statistic(parameter, 0), &m2 = listed_statistic(parameter, 1);
  move_towards(m2, square(g), rho());
  const Tensor m1_eps = ops::add(m1, eps());
  const Tensor step = ops::mul(g, root(ops::div(m1_eps, ops::add(m2, eps()))));
  move_towards(m1, square(step), rho());
  descend(parameter, scale, step);
}

Adam::Adam(float alpha, float beta1, float beta2, float eps)
    : ListedOptimizer("Adam",
                      {{"alpha", alpha},
                       {"beta1", beta1, ListedSetting::BELOW_ONE},
                       {"beta2", beta2, ListedSetting::BELOW_ONE},
                       {"eps", eps}},
                      {"m1", "m2"}) {}

void Adam::configure_parameter(Parameter &parameter) {
  if (!parameter.has_stats("Adam.m1")) OwnUpdates(parameter, get_epoch()).start();
  ListedOptimizer::configure_parameter(parameter);
}

void Adam::skip_frozen_parameter(Parameter &parameter) {
  if (parameter.valid() && parameter.has_stats("Adam.m1")) OwnUpdates(parameter, get_epoch()).pause();
}

void Adam::update_parameter(float scale, Parameter &parameter) { take_adam_step(scale, parameter, false); }

void Adam::take_adam_step(float scale, Parameter &parameter, bool adds_eps_first) {
  if (!parameter.has_stats("Adam.m1")) Adam::configure_parameter(parameter);
  const bool has_only_moments = detail::ParameterState::statistics(parameter).size() == 2;
  const double update = (has_only_moments ? get_epoch() : OwnUpdates(parameter, get_epoch()).resume()) + 1.0;
  const Tensor &g = parameter.gradient();
  Tensor &m1 = listed_statistic(parameter, 0), &m2 = listed_statistic(parameter, 1);
  move_towards(m1, g, beta1());
  move_towards(m2, square(g), beta2());
  const auto correction = [&](double beta) { return static_cast<float>(1 / (1 - std::pow(beta, update))); };
  const float added = adds_eps_first ? eps() * std::sqrt(correction(beta2())) : eps();
  descend(parameter, scale * alpha() * correction(beta1()), normalized(m1, ops::mul(correction(beta2()), m2), added));
}

AdamW::AdamW(float alpha, float beta1, float beta2, float eps, float weight_decay) : Adam(alpha, beta1, beta2, eps) {
  set_weight_decay(weight_decay);
}

void AdamW::decay_parameter(float scale, float strength, Parameter &parameter) {
  descend(parameter, scale * alpha() * strength, parameter.value());
}

LazyAdam::LazyAdam(float alpha, float beta1, float beta2, float eps) : Adam(alpha, beta1, beta2, eps) {}

void LazyAdam::update_parameter(float scale, Parameter &parameter) { take_adam_step(scale, parameter, true); }

}  // namespace optimizers

}  // namespace primitiv
