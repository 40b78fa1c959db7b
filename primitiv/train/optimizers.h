// The built-in update rules. Below, p is a value, g its gradient and s the scale of the learning rate.
// Settings must be finite and not negative, momentum, rho and RMSProp's alpha at most 1, and Adam's betas below 1;
// otherwise a constructor throws.
#pragma once

#include <cstddef>
#include <initializer_list>

#include "primitiv/train/optimizer.h"

namespace primitiv {

namespace detail {

/// The base of the built-in optimizers. Each lists its settings and statistics once, and they are saved as
/// "Class.name".
class PRIMITIV_API ListedOptimizer : public Optimizer {
 public:
  void get_configs(std::unordered_map<std::string, std::uint32_t> &uint_configs,
                   std::unordered_map<std::string, float> &float_configs) const override;
  void set_configs(const std::unordered_map<std::string, std::uint32_t> &uint_configs,
                   const std::unordered_map<std::string, float> &float_configs) override;

 protected:
  struct ListedSetting {
    enum Bound { FINITE, UP_TO_ONE, BELOW_ONE };

    std::string name;
    float value;
    Bound bound = FINITE;
  };

  /// Throws if a setting is out of its bound.
  ListedOptimizer(const std::string &name, std::initializer_list<ListedSetting> settings,
                  std::initializer_list<const char *> statistics);
  float listed_setting(std::size_t i) const { return settings_[i].value; }
  /// Starts as zeros if the parameter lacks it, as it does after `init` or a load without statistics.
  Tensor &listed_statistic(Parameter &parameter, std::size_t i) const;
  void configure_parameter(Parameter &parameter) override;

 private:
  void check_rule_settings() const final;
  std::string name_of_rule() const final { return name_; }

  std::string name_;
  std::vector<ListedSetting> settings_;
  std::vector<std::string> statistics_;
};

}  // namespace detail

/// The built-in optimizers, and schedules for the learning rate. In the formulas, p is a parameter's value, g its
/// gradient, and s the product of the factors on the learning rate.
namespace optimizers {

/// Stochastic gradient descent: p -= s eta g.
class PRIMITIV_API SGD : public detail::ListedOptimizer {
 public:
  /// Throws unless `eta` is finite and not negative.
  explicit SGD(float eta = 0.1f);
  /// The learning rate.
  float eta() const { return listed_setting(0); }

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

/// Stochastic gradient descent with momentum: m = momentum m - s eta g; p += m.
class PRIMITIV_API MomentumSGD : public detail::ListedOptimizer {
 public:
  /// Throws unless `eta` is finite and not negative, and 0 <= momentum <= 1.
  MomentumSGD(float eta = 0.01f, float momentum = 0.9f);
  /// The learning rate.
  float eta() const { return listed_setting(0); }
  /// The share of the last step that carries over to the next.
  float momentum() const { return listed_setting(1); }

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

/// Scales each element's step by its past gradients: m += g^2; p -= s eta g / (sqrt(m) + eps).
class PRIMITIV_API AdaGrad : public detail::ListedOptimizer {
 public:
  /// Throws unless both settings are finite and not negative.
  AdaGrad(float eta = 0.001f, float eps = 1e-8f);
  /// The learning rate.
  float eta() const { return listed_setting(0); }
  /// The small number that keeps the divisor from being 0.
  float eps() const { return listed_setting(1); }

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

/// Scales each element's step by its recent gradients: m = alpha m + (1 - alpha) g^2; p -= s eta g / (sqrt(m) + eps).
class PRIMITIV_API RMSProp : public detail::ListedOptimizer {
 public:
  /// Throws unless all settings are finite and not negative, and `alpha` is at most 1.
  RMSProp(float eta = 0.01f, float alpha = 0.9f, float eps = 1e-8f);
  /// The learning rate.
  float eta() const { return listed_setting(0); }
  /// The decay of the running mean of squared gradients.
  float alpha() const { return listed_setting(1); }
  /// The small number that keeps the divisor from being 0.
  float eps() const { return listed_setting(2); }

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

/// Needs no learning rate: m2 = rho m2 + (1 - rho) g^2; d = g sqrt((m1 + eps) / (m2 + eps)); m1 = rho m1 + (1 - rho)
/// d^2; p -= s d.
class PRIMITIV_API AdaDelta : public detail::ListedOptimizer {
 public:
  /// Throws unless both settings are finite and not negative, and `rho` is at most 1.
  AdaDelta(float rho = 0.95f, float eps = 1e-6f);
  /// The decay of both running means.
  float rho() const { return listed_setting(0); }
  /// The small number that is added to both running means.
  float eps() const { return listed_setting(1); }

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

/// p -= s alpha m1 / (sqrt(m2) + eps), where m1 and m2 are the running means of g and g^2. Both are corrected for their
/// bias towards 0, by the number of updates that this parameter has had.
class PRIMITIV_API Adam : public detail::ListedOptimizer {
 public:
  /// Throws unless all settings are finite and not negative, and both betas are below 1.
  Adam(float alpha = 0.001f, float beta1 = 0.9f, float beta2 = 0.999f, float eps = 1e-8f);
  /// The learning rate.
  float alpha() const { return listed_setting(0); }
  /// The decay of the running mean of gradients.
  float beta1() const { return listed_setting(1); }
  /// The decay of the running mean of squared gradients.
  float beta2() const { return listed_setting(2); }
  /// The small number that keeps the divisor from being 0.
  float eps() const { return listed_setting(3); }

 private:
  friend class LazyAdam;

  /// With `adds_eps_first`, eps is added to the root of m2 before that is corrected for its bias.
  void take_adam_step(float scale, Parameter &parameter, bool adds_eps_first);
  void configure_parameter(Parameter &parameter) override;
  void skip_frozen_parameter(Parameter &parameter) override;
  bool statistics_need_epoch() const override { return true; }
  void update_parameter(float scale, Parameter &parameter) override;
};

/// Adam with decoupled weight decay: p *= 1 - s alpha weight_decay comes before Adam's step. `set_weight_decay` and
/// `exempt_from_decay` govern that decay. Its settings and statistics are saved under Adam's names.
class PRIMITIV_API AdamW : public Adam {
 public:
  /// Throws as Adam's constructor does, and unless `weight_decay` is finite and not negative.
  explicit AdamW(float alpha = 0.001f, float beta1 = 0.9f, float beta2 = 0.999f, float eps = 1e-8f,
                 float weight_decay = 0.01f);

 private:
  void decay_parameter(float scale, float strength, Parameter &parameter) override;
};

/// Adam for embedding tables, as PyTorch's SparseAdam: only the rows that have been looked up move, and only their
/// moments decay. A parameter with a dense gradient gets the rule for all its elements, and one without a gradient is
/// skipped. Weight decay makes every gradient dense. Its settings and statistics are saved under Adam's names.
class PRIMITIV_API LazyAdam final : public Adam {
 public:
  /// Throws as Adam's constructor does.
  explicit LazyAdam(float alpha = 0.001f, float beta1 = 0.9f, float beta2 = 0.999f, float eps = 1e-8f);

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

}  // namespace optimizers

}  // namespace primitiv
