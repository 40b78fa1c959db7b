// The rules are elementwise and read nothing back, so each fuses into one kernel. Their numbers travel as data.
#include "primitiv/train/optimizers.h"

#include <cmath>

#include "primitiv/base/require.h"
#include "primitiv/core/ops.h"

namespace primitiv {

namespace detail {

ListedOptimizer::ListedOptimizer(const std::string &name,
                                 std::initializer_list<std::pair<const char *, float>> settings,
                                 std::initializer_list<const char *> statistics) {
  for (const auto &[setting, value] : settings) settings_.emplace_back(name + '.' + setting, value);
  for (const char *statistic : statistics) statistics_.push_back(name + '.' + statistic);
}

void ListedOptimizer::get_configs(std::unordered_map<std::string, std::uint32_t> &uint_configs,
                                  std::unordered_map<std::string, float> &float_configs) const {
  Optimizer::get_configs(uint_configs, float_configs);
  float_configs.insert(settings_.begin(), settings_.end());
}

void ListedOptimizer::set_configs(const std::unordered_map<std::string, std::uint32_t> &uint_configs,
                                  const std::unordered_map<std::string, float> &float_configs) {
  Optimizer::set_configs(uint_configs, float_configs);
  for (auto &[key, value] : settings_) {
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

}  // namespace

SGD::SGD(float eta) : ListedOptimizer("SGD", {{"eta", eta}}, {}) {}

void SGD::update_parameter(float scale, Parameter &parameter) {
  descend(parameter, scale * eta(), parameter.gradient());
}

MomentumSGD::MomentumSGD(float eta, float momentum)
    : ListedOptimizer("MomentumSGD", {{"eta", eta}, {"momentum", momentum}}, {"m"}) {}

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
    : ListedOptimizer("RMSProp", {{"eta", eta}, {"alpha", alpha}, {"eps", eps}}, {"m"}) {}

void RMSProp::update_parameter(float scale, Parameter &parameter) {
  const Tensor &g = parameter.gradient();
  Tensor &m = listed_statistic(parameter, 0);
  move_towards(m, square(g), alpha());
  descend(parameter, scale * eta(), normalized(g, m, eps()));
}

AdaDelta::AdaDelta(float rho, float eps) : ListedOptimizer("AdaDelta", {{"rho", rho}, {"eps", eps}}, {"m1", "m2"}) {}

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
    : ListedOptimizer("Adam", {{"alpha", alpha}, {"beta1", beta1}, {"beta2", beta2}, {"eps", eps}}, {"m1", "m2"}) {}

void Adam::update_parameter(float scale, Parameter &parameter) {
  const Tensor &g = parameter.gradient();
  Tensor &m1 = listed_statistic(parameter, 0), &m2 = listed_statistic(parameter, 1);
  move_towards(m1, g, beta1());
  move_towards(m2, square(g), beta2());
  const auto correction = [&](double beta) { return static_cast<float>(1 / (1 - std::pow(beta, get_epoch() + 1.0))); };
  descend(parameter, scale * alpha() * correction(beta1()), normalized(m1, ops::mul(correction(beta2()), m2), eps()));
}

AdamW::AdamW(float alpha, float beta1, float beta2, float eps, float weight_decay) : Adam(alpha, beta1, beta2, eps) {
  set_weight_decay(weight_decay);
}

void AdamW::decay_parameter(float scale, float strength, Parameter &parameter) {
  descend(parameter, scale * alpha() * strength, parameter.value());
}

}  // namespace optimizers

}  // namespace primitiv
