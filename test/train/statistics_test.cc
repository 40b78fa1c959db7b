// Whose statistics an optimizer goes on from, and the master weights of 16-bit parameters.
#include <algorithm>

#include "test/support/api.h"

namespace primitiv::test {
namespace {

namespace O = optimizers;

struct Scalar : Model {
  explicit Scalar(float value = 1) : w({}, Floats{value}) { add("w", w); }
  float value() const { return w.value().to_float(); }

  Parameter w;
};

/// Makes updates with that gradient, and gives the change of the value.
float push(Optimizer &optimizer, Scalar &model, float gradient, int updates = 1) {
  const float before = model.value();
  for (int i = 0; i < updates; ++i) {
    model.w.gradient().reset(gradient);
    optimizer.update();
  }
  return model.value() - before;
}

/// Its statistic's name does not tell whose it is, and does not start at 0.
struct Accumulating : Optimizer {
  void configure_parameter(Parameter &p) override {
    if (p.has_stats("sum")) return;
    p.add_stats("sum", p.shape());
    p.stats("sum").reset(0.5f);
  }
  void update_parameter(float, Parameter &p) override { p.value() -= 0.01f * (p.stats("sum") += p.gradient()); }
};

template <typename Check>
void for_each_rule(const Check &check) {
  check.template operator()<O::MomentumSGD>();
  check.template operator()<O::AdaGrad>();
  check.template operator()<O::RMSProp>();
  check.template operator()<O::AdaDelta>();
  check.template operator()<O::Adam>();
  check.template operator()<Accumulating>();
}

PRIMITIV_TEST_ON_DEVICES(Statistics);

TEST_P(Statistics, ANewOptimizerStartsAsOnANewParameter) {
  for_each_rule([]<typename Rule>() {
    Scalar model;
    {
      Rule old;
      old.add(model);
      push(old, model, 3, 10);
    }
    Scalar untouched(model.value());
    Rule next, reference;
    next.add(model);
    reference.add(untouched);
    EXPECT_EQ(push(next, model, -1, 2), push(reference, untouched, -1, 2)) << typeid(Rule).name();
  });
}

TEST_P(Statistics, TwoLiveOptimizersEachKeepTheirOwn) {
  for_each_rule([]<typename Rule>() {
    Scalar shared, only_first, only_second;
    Rule first, second, first_alone, second_alone;
    first.add(shared);
    second.add(shared);
    first_alone.add(only_first);
    second_alone.add(only_second);
    for (int round = 0; round < 3; ++round) {
      EXPECT_NEAR(push(first, shared, 3), push(first_alone, only_first, 3), 1e-6) << typeid(Rule).name();
      EXPECT_NEAR(push(second, shared, -1), push(second_alone, only_second, -1), 1e-6) << typeid(Rule).name();
    }
  });
}

TEST_P(Statistics, AModelAndItsOptimizerResumeInAnyOrder) {
  const TemporaryFolder folder;
  for_each_rule([&]<typename Rule>() {
    Scalar original;
    Rule optimizer;
    optimizer.add(original);
    push(optimizer, original, 3, 10);
    original.save(folder / "model");
    optimizer.save(folder / "optimizer");
    push(optimizer, original, -1, 2);

    std::string order = "amo";
    do {
      Scalar model;
      Rule resumed;
      for (const char call : order) {
        if (call == 'a') resumed.add(model);
        if (call == 'm') model.load(folder / "model");
        if (call == 'o') resumed.load(folder / "optimizer");
      }
      push(resumed, model, -1, 2);
      EXPECT_EQ(model.value(), original.value()) << typeid(Rule).name() << ' ' << order;
    } while (std::ranges::next_permutation(order).found);
  });
}

TEST_P(Statistics, AnAdamTakesMomentsOnlyWithTheirCount) {
  const TemporaryFolder folder;
  Scalar model, loaded, thawed;
  O::Adam old;
  old.add(model);
  push(old, model, 1, 100);
  model.save(folder / "model");
  old.save(folder / "optimizer");

  loaded.load(folder / "model");
  O::AdamW fresh(0.001f, 0.9f, 0.999f, 1e-8f, 0);
  fresh.add(loaded);
  EXPECT_NEAR(push(fresh, loaded, -1), 0.001, 1e-6);

  thawed.load(folder / "model");
  thawed.set_frozen(true);
  fresh.add(thawed);
  push(fresh, thawed, -1, 5);
  thawed.set_frozen(false);
  EXPECT_NEAR(push(fresh, thawed, -1), 0.001, 1e-6);

  O::Adam successor;
  successor.add(model);
  successor.load(folder / "optimizer");
  EXPECT_LT(push(successor, model, -1), -0.0007);

  // An optimizer that is running goes back to the moments of a checkpoint.
  model.load(folder / "model");
  EXPECT_LT(push(old, model, -1), -0.0007);
}

TEST_P(Statistics, TwoRunsOfOneModelEachSaveTheirOwn) {
  const TemporaryFolder folder;
  struct Both {
    Both() {
      first.add(model);
      second.add(model);
    }
    void step() {
      push(first, model, 3);
      push(second, model, -1);
    }
    Scalar model;
    O::MomentumSGD first, second;
  } original, resumed;
  original.step();
  nn::Run(original.model, original.first).save(folder / "first");
  nn::Run(original.model, original.second).save(folder / "second");
  nn::Run(resumed.model, resumed.first).load(folder / "first");
  nn::Run(resumed.model, resumed.second).load(folder / "second");
  for (Both *both : {&original, &resumed}) both->step();
  EXPECT_EQ(resumed.model.value(), original.model.value());
  EXPECT_NEAR(resumed.model.value(), 1 - 0.02 - 0.038, 1e-6);
}

PRIMITIV_TEST_ON_DEVICES(MasterWeights);

TEST_P(MasterWeights, LetSixteenBitsLearnAsFloat32Does) {
  for (const ElementType type : {ElementType::BF16, ElementType::F16}) {
    for_each_rule([&]<typename Rule>() {
      Scalar narrow, wide;
      narrow.cast(type);
      Rule optimizer;
      optimizer.add(narrow, wide);
      optimizer.set_weight_decay(0.01f);
      optimizer.set_learning_rate_scaling(0.05f);
      for (int i = 0; i < 20; ++i) {
        wide.w.gradient().reset(1);
        push(optimizer, narrow, 1);
      }
      EXPECT_EQ(narrow.w.type(), type);
      EXPECT_EQ(narrow.value(), F::cast(wide.w.value(), type).to_float());
      narrow.cast(ElementType::F32);
      EXPECT_EQ(narrow.value(), wide.value());
    });
  }
}

TEST_P(MasterWeights, YieldToAValueThatIsSetByHand) {
  Scalar model;
  model.cast(ElementType::BF16);
  O::SGD sgd(0x1p-12f);
  sgd.add(model);
  EXPECT_EQ(push(sgd, model, 1, 4), 0);
  EXPECT_EQ(push(sgd, model, 1, 12), -0x1p-8f);
  push(sgd, model, 1, 3);
  model.w.value().reset(0);
  EXPECT_EQ(push(sgd, model, 1), -0x1p-12f);
}

TEST_P(MasterWeights, AreSavedAndAveraged) {
  const TemporaryFolder folder;
  Scalar model, resumed;
  model.cast(ElementType::BF16);
  nn::MovingAverage average(model, 0);
  O::SGD sgd(0x1p-12f);
  sgd.add(model, resumed);
  push(sgd, model, 1, 7);
  average.update();
  EXPECT_EQ(model.w.stats("MovingAverage.value").to_float(), 1 - 7 * 0x1p-12f);
  model.save(folder / "model");
  resumed.load(folder / "model");
  EXPECT_EQ(push(sgd, resumed, 1, 2), -0x1p-8f);
}

}  // namespace
}  // namespace primitiv::test
