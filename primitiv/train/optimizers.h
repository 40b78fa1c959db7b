// The built-in update rules. Below, p is a value, g its gradient and s the scale of the learning rate.
// Settings must be finite and not negative, momentum, rho and RMSProp's alpha at most 1, and Adam's betas below 1;
// otherwise a constructor throws.
#pragma once

#include <cstddef>
#include <initializer_list>

#include "primitiv/train/optimizer.h"

namespace primitiv {

namespace detail {

/// An optimizer whose settings and statistics are listed once and named "Class.name".
class ListedOptimizer : public Optimizer {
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

namespace optimizers {

/// p -= s eta g.
class SGD : public detail::ListedOptimizer {
 public:
  explicit SGD(float eta = 0.1f);
  float eta() const { return listed_setting(0); }

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

/// m = momentum m - s eta g; p += m.
class MomentumSGD : public detail::ListedOptimizer {
 public:
  MomentumSGD(float eta = 0.01f, float momentum = 0.9f);
  float eta() const { return listed_setting(0); }
  float momentum() const { return listed_setting(1); }

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

/// m += g^2; p -= s eta g / (sqrt(m) + eps).
class AdaGrad : public detail::ListedOptimizer {
 public:
  AdaGrad(float eta = 0.001f, float eps = 1e-8f);
  float eta() const { return listed_setting(0); }
  float eps() const { return listed_setting(1); }

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

/// m = alpha m + (1 - alpha) g^2; p -= s eta g / (sqrt(m) + eps).
class RMSProp : public detail::ListedOptimizer {
 public:
  RMSProp(float eta = 0.01f, float alpha = 0.9f, float eps = 1e-8f);
  float eta() const { return listed_setting(0); }
  float alpha() const { return listed_setting(1); }
  float eps() const { return listed_setting(2); }

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

/// m2 = rho m2 + (1 - rho) g^2; d = g sqrt((m1 + eps) / (m2 + eps)); m1 = rho m1 + (1 - rho) d^2; p -= s d.
class AdaDelta : public detail::ListedOptimizer {
 public:
  AdaDelta(float rho = 0.95f, float eps = 1e-6f);
  float rho() const { return listed_setting(0); }
  float eps() const { return listed_setting(1); }

 private:
  void update_parameter(float scale, Parameter &parameter) override;
};

/// m1 and m2 are running means of g and g^2 with weights beta1 and beta2. With both corrected for starting at 0,
/// by the number of updates that this parameter has had, p -= s alpha m1 / (sqrt(m2) + eps).
class Adam : public detail::ListedOptimizer {
 public:
  Adam(float alpha = 0.001f, float beta1 = 0.9f, float beta2 = 0.999f, float eps = 1e-8f);
  float alpha() const { return listed_setting(0); }
  float beta1() const { return listed_setting(1); }
  float beta2() const { return listed_setting(2); }
  float eps() const { return listed_setting(3); }

 private:
  void configure_parameter(Parameter &parameter) override;
  void skip_frozen_parameter(Parameter &parameter) override;
  bool statistics_need_epoch() const override { return true; }
  void update_parameter(float scale, Parameter &parameter) override;
};

/// Adam, under whose names it saves, but with weight decay that bypasses the gradient: p *= 1 - s alpha weight_decay
/// comes before Adam's step. `set_weight_decay` and `exempt_from_decay` govern that decay.
class AdamW : public Adam {
 public:
  explicit AdamW(float alpha = 0.001f, float beta1 = 0.9f, float beta2 = 0.999f, float eps = 1e-8f,
                 float weight_decay = 0.01f);

 private:
  void decay_parameter(float scale, float strength, Parameter &parameter) override;
};

}  // namespace optimizers

}  // namespace primitiv
