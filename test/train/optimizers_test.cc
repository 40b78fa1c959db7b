// The optimizers, against their formulas in double precision, and the schedules.
#include "primitiv/train/optimizers.h"

#include <cmath>
#include <stdexcept>

#include "primitiv/devices/make_device.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace O = optimizers;
using UintConfigs = std::unordered_map<std::string, std::uint32_t>;
using FloatConfigs = std::unordered_map<std::string, float>;

static_assert(!std::is_move_constructible_v<O::SGD> && std::has_virtual_destructor_v<Optimizer>);
static_assert(!std::is_convertible_v<float, O::SGD>);

/// One element's value, gradient and statistics, and the number of the update from 1.
struct Element {
  double p = 0, g = 0, m1 = 0, m2 = 0, t = 0;
};

constexpr double SCALE = 0.5;

/// Makes three updates, and compares the value and the named statistics with those of `rule`.
void expect_rule(Optimizer &&optimizer, const std::vector<std::string> &statistics, void (*rule)(Element &)) {
  const Floats start = random_floats(7, 1);
  Parameter parameter({7}, start);
  optimizer.add(parameter);
  optimizer.set_learning_rate_scaling(SCALE);
  for (const std::string &name : statistics) EXPECT_EQ(parameter.stats(name).to_vector(), Floats(7, 0));
  std::vector<Element> elements;
  for (const float p : start) elements.push_back({p});
  for (std::uint32_t t = 1; t <= 3; ++t) {
    const Floats gradient = random_floats(7, 10 + t);
    parameter.gradient().reset_by_vector(gradient);
    optimizer.update();
    Floats values, expected[2];
    for (std::size_t i = 0; i < elements.size(); ++i) {
      Element &e = elements[i];
      e.g = gradient[i];
      e.t = t;
      rule(e);
      values.push_back(e.p);
      expected[0].push_back(e.m1);
      expected[1].push_back(e.m2);
    }
    EXPECT_TRUE(near(parameter.value(), values, 2e-6));
    for (std::size_t i = 0; i < statistics.size(); ++i) {
      EXPECT_TRUE(near(parameter.stats(statistics[i]), expected[i], 2e-6)) << statistics[i];
    }
    EXPECT_EQ(parameter.gradient().to_vector(), gradient);
    EXPECT_EQ(optimizer.get_epoch(), t);
  }
}

void adam_rule(Element &e) {
  e.m1 = 0.8 * e.m1 + 0.2 * e.g;
  e.m2 = 0.9 * e.m2 + 0.1 * e.g * e.g;
  e.p -= SCALE * 0.3 * (e.m1 / (1 - std::pow(0.8, e.t))) / (std::sqrt(e.m2 / (1 - std::pow(0.9, e.t))) + 0.01);
}

/// Subtracts the gradient, records its calls, and throws where it is told to.
struct Custom : Optimizer {
  void configure_parameter(Parameter &parameter) override {
    parameter.add_stats("count", {});
    if (&parameter == failing) throw std::runtime_error("refused");
    configured.push_back(&parameter);
  }
  void update_parameter(float scale, Parameter &parameter) override {
    parameter.value() -= parameter.gradient();
    parameter.stats("count").reset(get_epoch() + 1);
    if (&parameter == failing) throw std::runtime_error("refused");
    updated.push_back(&parameter);
    scales.push_back(scale);
  }
  std::vector<Parameter *> configured, updated;
  Floats scales;
  Parameter *failing = nullptr;
};

PRIMITIV_TEST_ON_DEVICES(Optimizers);

TEST_P(Optimizers, FollowTheirRules) {
  expect_rule(O::SGD(0.3), {}, [](Element &e) { e.p -= SCALE * 0.3 * e.g; });
  expect_rule(O::MomentumSGD(0.3, 0.8), {"MomentumSGD.m"}, [](Element &e) {
    e.m1 = 0.8 * e.m1 - SCALE * 0.3 * e.g;
    e.p += e.m1;
  });
  expect_rule(O::AdaGrad(0.3, 0.01), {"AdaGrad.m"}, [](Element &e) {
    e.m1 += e.g * e.g;
    e.p -= SCALE * 0.3 * e.g / (std::sqrt(e.m1) + 0.01);
  });
  expect_rule(O::RMSProp(0.3, 0.8, 0.01), {"RMSProp.m"}, [](Element &e) {
    e.m1 = 0.8 * e.m1 + 0.2 * e.g * e.g;
    e.p -= SCALE * 0.3 * e.g / (std::sqrt(e.m1) + 0.01);
  });
  expect_rule(O::AdaDelta(0.8, 0.01), {"AdaDelta.m1", "AdaDelta.m2"}, [](Element &e) {
    e.m2 = 0.8 * e.m2 + 0.2 * e.g * e.g;
    const double d = e.g * std::sqrt((e.m1 + 0.01) / (e.m2 + 0.01));
    e.m1 = 0.8 * e.m1 + 0.2 * d * d;
    e.p -= SCALE * d;
  });
  expect_rule(O::Adam(0.3, 0.8, 0.9, 0.01), {"Adam.m1", "Adam.m2"}, adam_rule);
  expect_rule(O::AdamW(0.3, 0.8, 0.9, 0.01, 0.2), {"Adam.m1", "Adam.m2"}, [](Element &e) {
    e.p *= 1 - SCALE * 0.3 * 0.2;
    adam_rule(e);
  });
}

TEST_P(Optimizers, DecayThenClipAllGradientsTogetherEvenAcrossDevices) {
  const auto other = make_device("naive");
  for (Device *second : {&device(), other.get()}) {
    Parameter a({2}, {2, 4}), b({}, {8}, second);
    O::SGD sgd(1);
    sgd.add(a, b);
    sgd.set_weight_decay(0.5);
    sgd.set_gradient_clipping(6.5);
    a.gradient().reset(2);
    b.gradient().reset(8);
    sgd.update();  // With the decay the gradients are 3, 4 and 12, of norm 13.
    EXPECT_TRUE(near(a.gradient(), {1.5, 2}));
    EXPECT_TRUE(near(a.value(), {0.5, 2}));
    EXPECT_TRUE(near(b.value(), {2}));

    sgd.set_weight_decay(0);
    sgd.set_gradient_clipping(7);
    sgd.update();
    EXPECT_TRUE(near(b.gradient(), {6}));
    sgd.reset_gradients();
    sgd.update();
    EXPECT_TRUE(near(b.value(), {-4}));
  }
}

TEST_P(Optimizers, ClipGradientsWhoseSquaresOverflow) {
  for (const float unit : {1e3f, 4.5e18f, 1e19f, 1e30f, 8e37f}) {
    Parameter a({2}, {0, 0}), b({}, {0});
    O::SGD sgd(1000);
    sgd.add(a, b);
    sgd.set_gradient_clipping(1e-3f);
    a.gradient().reset_by_vector({3 * unit, 1});
    b.gradient().reset(-4 * unit);
    sgd.update();
    EXPECT_TRUE(near(a.value(), {-0.6, -0.2f / unit})) << unit;
    EXPECT_TRUE(near(b.value(), {0.8})) << unit;

    sgd.set_gradient_clipping(std::numeric_limits<float>::infinity());
    b.gradient().reset(unit);
    sgd.update();
    EXPECT_EQ(b.gradient().to_float(), unit);
  }
}

TEST_P(Optimizers, ClipAtAnyThresholdAndMagnitude) {
  for (const float threshold : {1e-36f, 1e-30f, 1e-20f, 1e-13f, 1e-11f, 1.0f, 1e30f}) {
    for (const float unit : {1e-37f, 1e-32f, 1e-25f, 1e-21f, 1e-12f, 1e-8f, 1.0f, 1e18f, 1e25f, 8e37f}) {
      Parameter a({}, {0}), b({}, {0});
      O::SGD sgd(0);
      sgd.add(a, b);
      sgd.set_gradient_clipping(threshold);
      a.gradient().reset_by_vector({3 * unit});
      b.gradient().reset_by_vector({-4 * unit});
      sgd.update();
      const double norm = std::min<double>(5.0 * unit, threshold);
      EXPECT_NEAR(a.gradient().to_float() / norm, 0.6, 1e-6) << threshold << ' ' << unit;
      EXPECT_NEAR(b.gradient().to_float() / norm, -0.8, 1e-6) << threshold << ' ' << unit;
    }
  }
}

/// Updates with a gradient of 1, on which Adam moves by its rate if it corrects by the right count.
void push(Optimizer &optimizer, Parameter &p, int updates) {
  for (int i = 0; i < updates; ++i) {
    p.gradient().reset(1);
    optimizer.update();
  }
}

TEST_P(Optimizers, AdamCountsEachParametersOwnUpdates) {
  Parameter born_frozen({}, {0}), p({}, {0}), late({}, {0});
  born_frozen.set_frozen(true);
  O::AdamW adam(0.01f, 0.9f, 0.999f, 1e-8f, 0);
  adam.add(born_frozen, p);
  for (int round = 1; round <= 2; ++round) {
    p.set_frozen(true);
    push(adam, p, 30);
    p.set_frozen(false);
    push(adam, p, 5);
    EXPECT_TRUE(near(p.value(), {-0.05f * round}));
  }
  born_frozen.set_frozen(false);
  push(adam, born_frozen, 5);
  EXPECT_TRUE(near(born_frozen.value(), {-0.05}));
  adam.add(late);
  push(adam, late, 5);
  EXPECT_TRUE(near(late.value(), {-0.05}));
  p.init({}, {0});
  push(adam, p, 5);
  EXPECT_TRUE(near(p.value(), {-0.05}));
}

TEST_P(Optimizers, AdamsCountsAreSavedWithTheParameters) {
  const TemporaryFolder folder;
  Parameter p({}, {0});
  O::Adam adam(0.01f);
  adam.add(p);
  float expected = 0;
  for (const bool frozen : {false, true, false, true}) {
    p.set_frozen(frozen);
    push(adam, p, 7);
    expected -= frozen ? 0 : 0.07f;
    p.save(folder / "p");
    adam.save(folder / "adam");

    Parameter loaded;
    O::Adam resumed;
    loaded.load(folder / "p");
    resumed.load(folder / "adam");
    resumed.add(loaded);
    push(resumed, loaded, 3);
    EXPECT_TRUE(near(loaded.value(), {expected - 0.03f}));
  }
}

TEST_P(Optimizers, AUserDefinedRuleMayTakeAnInvalidParameter) {
  struct Counting : Optimizer {
    void configure_parameter(Parameter &) override { ++calls; }
    void update_parameter(float, Parameter &) override { ++calls; }
    int calls = 0;
  } counting;
  Parameter p;
  counting.add(p);
  counting.update();
  EXPECT_EQ(counting.calls, 2);
  EXPECT_EQ(counting.get_epoch(), 1);
}

TEST_P(Optimizers, RefuseSettingsOutOfRange) {
  const float inf = std::numeric_limits<float>::infinity();
  for (const float bad : {-0.1f, inf, std::nanf("")}) {
    EXPECT_ERROR(O::SGD{bad}, "SGD.eta must be finite and not negative");
    EXPECT_ERROR(O::AdaGrad(0.1f, bad), "AdaGrad.eps");
    EXPECT_ERROR(O::AdamW(0.1f, 0.9f, 0.9f, 0, bad), "weight decay");
    EXPECT_ERROR(O::SGD().set_learning_rate_scaling(bad), "learning rate scaling");
    EXPECT_ERROR(O::step_schedule(1, bad), "step_schedule");
    EXPECT_ERROR(O::cosine_schedule(1, bad), "cosine_schedule");
  }
  EXPECT_ERROR(O::Adam(0.1f, 1), "Adam.beta1 must be in [0, 1), got 1");
  EXPECT_ERROR(O::AdamW(0.1f, 0.9f, 1), "Adam.beta2");
  EXPECT_ERROR(O::MomentumSGD(0.1f, 1.5f), "MomentumSGD.momentum must be in [0, 1]");
  EXPECT_ERROR(O::RMSProp(0.1f, 1.5f), "RMSProp.alpha");
  EXPECT_ERROR(O::AdaDelta(1.5f), "AdaDelta.rho");

  for (const char *key : {"Adam.beta2", "Optimizer.lr_scale", "Optimizer.l2_strength", "Optimizer.clip_threshold"}) {
    Parameter p({}, {3});
    O::Adam adam;
    adam.add(p);
    adam.set_configs({}, {{key, -1}});
    EXPECT_ERROR(push(adam, p, 1), "got -1");
    EXPECT_EQ(p.value().to_float(), 3);
  }
}

TEST_P(Optimizers, UpdateATiedParameterOnce) {
  Parameter w({}, {1}), later({}, {1});
  Model first, second;
  first.add("w", w);
  second.add("w", w);
  O::SGD sgd(0.1);
  sgd.add();
  sgd.add(first, w, second);
  sgd.add(w);
  first.add("later", later);
  w.gradient().reset(1);
  later.gradient().reset(1);
  sgd.update();
  EXPECT_TRUE(near(w.value(), {0.9}));
  EXPECT_EQ(later.value().to_float(), 1);
}

TEST_P(Optimizers, CallAUserDefinedRuleInTheOrderOfRegistration) {
  Parameter p[3] = {{{}, {1}}, {{}, {2}}, {{}, {3}}};
  const std::vector<Parameter *> order = {&p[1], &p[2], &p[0]};
  Custom custom;
  custom.add(p[1], p[2], p[1], p[0]);
  custom.set_learning_rate_scaling(2);
  p[2].gradient().reset(1);
  custom.update();
  EXPECT_EQ(custom.configured, order);
  EXPECT_EQ(custom.updated, order);
  EXPECT_EQ(custom.scales, Floats(3, 2));
  EXPECT_EQ(p[2].value().to_float(), 2);
}

TEST_P(Optimizers, AFailedAddOrUpdateChangesNothing) {
  Parameter a({}, {1}), b({}, {2});
  Custom custom;
  custom.failing = &b;
  EXPECT_THROW(custom.add(a, b), std::runtime_error);
  EXPECT_FALSE(a.has_stats("count"));
  custom.update();
  EXPECT_TRUE(custom.updated.empty());

  custom.failing = nullptr;
  custom.add(a, b);
  custom.failing = &b;
  custom.set_weight_decay(1);
  a.gradient().reset(5);
  const Tensor &count = a.stats("count");
  EXPECT_THROW(custom.update(), std::runtime_error);
  EXPECT_EQ(a.value().to_float(), 1);
  EXPECT_EQ(a.gradient().to_float(), 5);
  EXPECT_EQ(count.to_float(), 0);
  EXPECT_EQ(custom.get_epoch(), 1);
}

TEST_P(Optimizers, OnlySgdTakesAnInvalidParameter) {
  Parameter p;
  O::Adam adam;
  O::SGD sgd(1);
  EXPECT_ERROR(adam.add(p), "no value");
  sgd.add(p);
  EXPECT_ERROR(sgd.update(), "no value");
  p.init({}, {3});
  p.gradient().reset(1);
  adam.update();
  sgd.update();
  EXPECT_EQ(p.value().to_float(), 2);
}

TEST_P(Optimizers, KeepStatisticsThatExistAndRemakeLostOnes) {
  Parameter p({}, {0});
  p.add_stats("MomentumSGD.m", {});
  p.stats("MomentumSGD.m").reset(4);
  O::MomentumSGD momentum(1, 0.5);
  momentum.add(p);
  momentum.update();
  EXPECT_EQ(p.value().to_float(), 2);
  p.init({}, {7});
  momentum.update();
  EXPECT_EQ(p.value().to_float(), 7);

  p.stats("MomentumSGD.m") = device().new_tensor_by_constant({2}, 0);
  EXPECT_ERROR(momentum.update(), "MomentumSGD.m must have its parameter's shape");
  p.gradient() = device().new_tensor_by_constant({2}, 0);
  EXPECT_ERROR(momentum.update(), "a gradient must have its parameter's shape");
}

TEST_P(Optimizers, LeaveFrozenParametersOutUntilTheyThaw) {
  Parameter frozen({}, {10}), free({}, {0});
  frozen.set_frozen(true);
  Custom custom;
  custom.add(frozen, free);
  custom.set_weight_decay(0.5);
  custom.set_gradient_clipping(6);
  frozen.gradient().reset(100);
  free.gradient().reset(1);
  custom.update();
  EXPECT_FALSE(frozen.has_stats("count"));
  EXPECT_EQ(frozen.value().to_float(), 10);
  EXPECT_EQ(free.value().to_float(), -1);

  frozen.set_frozen(false);
  for (const float expected : {5.0f, 2.5f}) {
    custom.reset_gradients();
    custom.update();
    EXPECT_EQ(frozen.value().to_float(), expected);
  }
}

TEST_P(Optimizers, ExemptParametersFromDecay) {
  Parameter weight({}, {1}), bias({}, {1}), gain({}, {1});
  Model norm;
  norm.add("gain", gain);
  O::AdamW adamw(0.5);
  adamw.set_weight_decay(0.5);
  adamw.add(weight, bias, norm);
  adamw.exempt_from_decay(bias, norm);
  adamw.update();
  EXPECT_EQ(weight.value().to_float(), 0.75);
  EXPECT_EQ(bias.value().to_float(), 1);
  EXPECT_EQ(gain.value().to_float(), 1);
}

TEST_P(Optimizers, AChangingRateNeedsNoNewPlan) {
  Parameter p({5}, counting(5));
  O::AdamW adamw;
  adamw.add(p);
  adamw.set_gradient_clipping(1);
  adamw.set_schedule(O::warmup_schedule(5, O::cosine_schedule(3)));
  std::uint64_t misses = 0;
  for (std::uint32_t step = 0; step < 10; ++step) {
    if (step == 3) misses = device().statistics().plan_misses;
    p.gradient().reset_by_vector(random_floats(5, step));
    adamw.update();
    device().wait();
  }
  EXPECT_EQ(device().statistics().plan_misses, misses);
}

TEST_P(Optimizers, ScaleByTheScheduleAtTheirEpoch) {
  Parameter p({}, {0});
  Custom custom;
  custom.add(p);
  custom.set_learning_rate_scaling(8);
  custom.set_schedule(O::step_schedule(2, 0.5));
  custom.set_epoch(3);
  custom.update();
  custom.update();
  custom.set_schedule({});
  custom.update();
  EXPECT_EQ(custom.scales, Floats({4, 2, 8}));
  custom.set_schedule([](std::uint32_t) { return -1.0f; });
  EXPECT_ERROR(custom.update(), "negative");
}

/// Checks the defaults under their keys, then sets them to 1, 2, ... in the order given.
void expect_settings(Optimizer &optimizer, const std::vector<std::pair<std::string, float>> &settings) {
  FloatConfigs floats,
      expected = {{"Optimizer.lr_scale", 1}, {"Optimizer.l2_strength", 0}, {"Optimizer.clip_threshold", 0}};
  expected.insert(settings.begin(), settings.end());
  UintConfigs uints;
  optimizer.get_configs(uints, floats);
  EXPECT_EQ(uints, (UintConfigs{{"Optimizer.epoch", 0}}));
  EXPECT_EQ(floats, expected);
  for (std::size_t i = 0; i < settings.size(); ++i) optimizer.set_configs({}, {{settings[i].first, i + 1.0f}});
}

TEST(OptimizerSettings, HaveDefaultsKeysAndGetters) {
  O::SGD sgd;
  expect_settings(sgd, {{"SGD.eta", 0.1f}});
  EXPECT_EQ(sgd.eta(), 1);
  O::MomentumSGD momentum;
  expect_settings(momentum, {{"MomentumSGD.eta", 0.01f}, {"MomentumSGD.momentum", 0.9f}});
  EXPECT_EQ(Floats({momentum.eta(), momentum.momentum()}), counting(2));
  O::AdaGrad adagrad;
  expect_settings(adagrad, {{"AdaGrad.eta", 0.001f}, {"AdaGrad.eps", 1e-8f}});
  EXPECT_EQ(Floats({adagrad.eta(), adagrad.eps()}), counting(2));
  O::RMSProp rmsprop;
  expect_settings(rmsprop, {{"RMSProp.eta", 0.01f}, {"RMSProp.alpha", 0.9f}, {"RMSProp.eps", 1e-8f}});
  EXPECT_EQ(Floats({rmsprop.eta(), rmsprop.alpha(), rmsprop.eps()}), counting(3));
  O::AdaDelta adadelta;
  expect_settings(adadelta, {{"AdaDelta.rho", 0.95f}, {"AdaDelta.eps", 1e-6f}});
  EXPECT_EQ(Floats({adadelta.rho(), adadelta.eps()}), counting(2));
  O::Adam adam;
  expect_settings(adam, {{"Adam.alpha", 0.001f}, {"Adam.beta1", 0.9f}, {"Adam.beta2", 0.999f}, {"Adam.eps", 1e-8f}});
  EXPECT_EQ(Floats({adam.alpha(), adam.beta1(), adam.beta2(), adam.eps()}), counting(4));
  EXPECT_EQ(O::AdamW().get_weight_decay(), 0.01f);
}

TEST(OptimizerSettings, AreSetByNameAndNeverOverwriteOrGoNegative) {
  O::SGD sgd;
  sgd.set_configs({{"Optimizer.epoch", 5}, {"unknown", 1}},
                  {{"Optimizer.lr_scale", 2}, {"Optimizer.l2_strength", 3}, {"Optimizer.clip_threshold", 4}, {"x", 1}});
  EXPECT_ERROR(sgd.set_learning_rate_scaling(-1), "negative");
  EXPECT_ERROR(sgd.set_weight_decay(-1), "negative");
  EXPECT_ERROR(sgd.set_gradient_clipping(-1), "negative");
  EXPECT_EQ(sgd.get_epoch(), 5);
  EXPECT_EQ(Floats({sgd.get_learning_rate_scaling(), sgd.get_weight_decay(), sgd.get_gradient_clipping(), sgd.eta()}),
            Floats({2, 3, 4, 0.1f}));
  UintConfigs uints = {{"Optimizer.epoch", 9}};
  FloatConfigs floats = {{"SGD.eta", 9}};
  sgd.get_configs(uints, floats);
  EXPECT_EQ(uints.at("Optimizer.epoch"), 9);
  EXPECT_EQ(floats.at("SGD.eta"), 9);
}

TEST(Schedules, FollowTheirFormulas) {
  const auto first_six = [](const O::Schedule &schedule) {
    Floats factors;
    for (std::uint32_t updates = 0; updates < 6; ++updates) factors.push_back(schedule(updates));
    return factors;
  };
  EXPECT_TRUE(near(first_six(O::warmup_schedule(4)), {0.25, 0.5, 0.75, 1, 1, 1}));
  EXPECT_TRUE(near(first_six(O::step_schedule(2, 0.1)), {1, 1, 0.1, 0.1, 0.01, 0.01}));
  EXPECT_TRUE(near(first_six(O::cosine_schedule(3, 0.2)), {1, 0.8, 0.4, 0.2, 0.2, 0.2}));
  EXPECT_TRUE(near(first_six(O::warmup_schedule(2, O::cosine_schedule(2))), {0.5, 1, 1, 0.5, 0, 0}));
  EXPECT_TRUE(near(first_six(O::warmup_schedule(0, O::cosine_schedule(0, 0.5))), Floats(6, 0.5)));
  EXPECT_ERROR(O::step_schedule(0, 0.5), "positive");
  EXPECT_ERROR(O::cosine_schedule(5, -1), "negative");
}

}  // namespace
}  // namespace primitiv::test
