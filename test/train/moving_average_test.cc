// Several moving averages of one model, and what may be done while one of them stands in for the weights.
#include <algorithm>
#include <optional>

#include "test/support/api.h"

namespace primitiv::test {
namespace {

using Scope = nn::MovingAverage::Scope;

struct Layer : nn::Linear {
  Layer() : Linear(1, 1, false) { set(1); }
  void set(float x) { weight.value().reset(x); }
  float value() const { return weight.value().to_float(); }
  float value_in(nn::MovingAverage &average) const {
    const Scope scope(average);
    return value();
  }
};

PRIMITIV_TEST_ON_DEVICES(MovingAverages);

TEST_P(MovingAverages, OfOneModelStayApart) {
  Layer layer;
  Model outer;
  outer.add("layer", layer);
  std::optional<nn::MovingAverage> fast(std::in_place, layer, 0.5f);
  nn::MovingAverage slow(outer, 0.75f), rare(layer, 0.75f), rarest(layer, 0.75f);
  layer.set(5);
  for (nn::MovingAverage *average : {&*fast, &slow, &slow, &rare}) average->update();
  EXPECT_EQ(layer.value_in(*fast), 3);
  fast.reset();
  EXPECT_EQ(layer.value_in(slow), 2.75);
  EXPECT_EQ(layer.value_in(rare), 2);
  EXPECT_EQ(layer.value_in(rarest), 1);
  EXPECT_EQ(layer.value(), 5);
}

TEST_P(MovingAverages, AreFoundAgainInAnyOrder) {
  const TemporaryFolder folder;
  Layer layer;
  nn::MovingAverage fast(layer, 0.5f), slow(layer, 0.75f);
  layer.set(5);
  fast.update();
  slow.update();
  layer.save(folder / "model");
  for (const bool loads_first : {false, true}) {
    Layer loaded;
    if (loads_first) loaded.load(folder / "model");
    nn::MovingAverage slow_again(loaded, 0.75f), fast_again(loaded, 0.5f);
    if (!loads_first) loaded.load(folder / "model");
    EXPECT_EQ(loaded.value_in(fast_again), 3);
    EXPECT_EQ(loaded.value_in(slow_again), 2);
  }
}

TEST_P(MovingAverages, AScopeRefusesChangesThatItsEndWouldUndo) {
  const TemporaryFolder folder;
  Layer layer;
  optimizers::SGD sgd;
  sgd.add(layer);
  nn::MovingAverage average(layer, 1), other(layer, 0.5f);
  nn::Run run(layer, sgd);
  run.save(folder / "run");
  layer.weight.save(folder / "weight");
  nn::save_pytorch(layer, folder / "state");
  layer.set(5);
  {
    const Scope scope(average);
    EXPECT_ERROR(sgd.update(), "Scope");
    EXPECT_ERROR(other.update(), "Scope");
    EXPECT_ERROR(run.load(folder / "run"), "Scope");
    EXPECT_ERROR(layer.load(folder / "run"), "Scope");
    EXPECT_ERROR(layer.weight.load(folder / "weight"), "Scope");
    EXPECT_ERROR(nn::load_pytorch(layer, folder / "state"), "Scope");
    EXPECT_ERROR(layer.weight.init({}, {2}), "Scope");
    EXPECT_ERROR(layer.cast(ElementType::BF16), "Scope");
    EXPECT_ERROR(nn::Team().broadcast(layer), "Scope");
    EXPECT_EQ(layer.value(), 1);
  }
  EXPECT_EQ(layer.value(), 5);
  EXPECT_EQ(sgd.get_epoch(), 0);
}

TEST_P(MovingAverages, ScopesNestAndEndInAnyOrder) {
  Layer layer;
  nn::MovingAverage first(layer, 1);
  layer.set(5);
  std::optional<Scope> outer(std::in_place, first);
  nn::MovingAverage second(layer, 1);
  EXPECT_EQ(layer.value_in(second), 5);
  EXPECT_EQ(layer.value(), 1);
  std::optional<Scope> inner(std::in_place, first);
  outer.reset();
  inner.reset();
  EXPECT_EQ(layer.value(), 5);
}

TEST_P(MovingAverages, SavingInAScopeExportsTheAveragesAndLosesNoTrainedWeight) {
  const TemporaryFolder folder;
  Layer layer;
  optimizers::SGD sgd(1);
  sgd.add(layer);
  nn::MovingAverage average(layer, 1);
  layer.weight.gradient().reset(-4);
  sgd.update();
  {
    const Scope scope(average);
    nn::Run(layer, sgd).save(folder / "run");
    layer.save(folder / "model");
    sgd.save(folder / "optimizer");
    nn::save_pytorch(layer, folder / "state");
  }
  Layer exported;
  exported.set(0);
  nn::load_pytorch(exported, folder / "state");
  EXPECT_EQ(exported.value(), 1);
  exported.set(0);
  exported.load(folder / "model");
  EXPECT_EQ(exported.value(), 1);

  layer.set(0);
  nn::Run(layer, sgd).load(folder / "run");
  EXPECT_EQ(layer.value(), 5);
  EXPECT_EQ(layer.value_in(average), 1);

  std::string order = "amo";
  do {
    Layer model;
    optimizers::SGD resumed;
    for (const char call : order) {
      if (call == 'a') resumed.add(model);
      if (call == 'm') model.load(folder / "model");
      if (call == 'o') resumed.load(folder / "optimizer");
    }
    if (order.back() == 'm') {
      EXPECT_ERROR(resumed.update(), "load the optimizer after the model");
    } else {
      EXPECT_EQ(model.value(), 5) << order;
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST_P(MovingAverages, OfAModelThatIsYetToBeLoadedStartFromWhatItGets) {
  const auto blank = [] {
    const nn::SkipInitialization skip;
    return nn::Linear(1, 1, false);
  };
  nn::Linear layer = blank();
  nn::MovingAverage average(layer, 0.5f);
  layer.weight.value().reset(3);
  average.update();
  const Scope scope(average);
  EXPECT_EQ(layer.weight.value().to_float(), 3);
}

}  // namespace
}  // namespace primitiv::test
