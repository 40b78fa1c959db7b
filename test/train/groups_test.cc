// Groups of parameters, averages of weights, and layers that move.
#include "test/support/api.h"

namespace primitiv::test {
namespace {

class Weights : public testing::Test {
 protected:
  Weights() { Device::set_default(shared_device("eigen")); }

  Graph graph;
  Graph::Scope scope{graph};
};

/// Three numbers that start at 1 and have a gradient of 1.
struct Training {
  explicit Training(float slow_rate) {
    model.add("a", a);
    model.add("b", b);
    model.add("c", c);
    optimizer.add(a);
    optimizer.set_weight_decay(1);
    optimizer.add_group("slow", {.learning_rate_scaling = slow_rate}, b);
    optimizer.add_group("free", {.weight_decay = 0}, c);
  }

  void step() {
    for (Parameter *p : {&a, &b, &c}) p->gradient().reset(1);
    optimizer.update();
    average.update();
  }
  Floats values() const { return {a.value().to_float(), b.value().to_float(), c.value().to_float()}; }

  Parameter a{{}, Floats{1}}, b{{}, Floats{1}}, c{{}, Floats{1}};
  Model model;
  optimizers::SGD optimizer{0.25};
  nn::MovingAverage average{model, 0.75};
  nn::Run run{model, optimizer};
};

TEST_F(Weights, GroupsAndAveragesAreSavedWithARun) {
  const TemporaryFolder folder;
  Training first(0.5), second(7);
  first.average.update();
  first.step();
  EXPECT_TRUE(near(first.values(), {0.5, 0.75, 0.75}));
  first.run.save(folder / "run");
  second.run.load(folder / "run");
  second.step();
  {
    const nn::MovingAverage::Scope averaged(second.average);
    EXPECT_TRUE(near(second.values(), {0.6875, 0.8359375, 0.828125}));
    EXPECT_ERROR(second.average.update(), "Scope");
  }
  EXPECT_TRUE(near(second.values(), {0.125, 0.53125, 0.5}));

  second.optimizer.add_group("other", {}, second.a);
  EXPECT_ERROR(second.run.load(folder / "run"), "Group.other");
  EXPECT_ERROR(second.optimizer.add_group("slow", {.learning_rate_scaling = -1}), "negative");
  EXPECT_ERROR(nn::MovingAverage(second.model, 2), "decay");
}

TEST_F(Weights, ModelsOptimizersAndGraphsFollowLayersThatMove) {
  static_assert(std::movable<nn::TransformerBlock> && std::movable<nn::LSTM> && std::movable<nn::Sequential>);
  std::vector<nn::Linear> layers;
  Model model;
  optimizers::SGD optimizer(1);
  Node sum = F::zeros<Node>({});
  for (int i = 0; i < 9; ++i) {
    nn::Linear &layer = layers.emplace_back(1, 1, false);
    layer.weight.value().reset(10);
    model.add(std::to_string(i), layer);
    optimizer.add(layer);
    sum += layer(F::constant<Node>({}, static_cast<float>(i)));
  }
  sum.backward();
  std::swap(layers[1], layers[2]);
  layers.erase(layers.begin());
  optimizer.update();
  for (int i = 1; i < 9; ++i)
    EXPECT_TRUE(near(model.get_parameter({std::to_string(i), "weight"}).value(), {10.f - static_cast<float>(i)})) << i;
  EXPECT_TRUE(near(layers[0].weight.value(), {8}));

  layers[3] = nn::Linear(2, 3);
  EXPECT_EQ(model.get_parameter({"4", "weight"}).shape(), Shape({3, 2}));
  layers.clear();
  EXPECT_ERROR(model.get_all_parameters(), "destroyed");
}

TEST_F(Weights, ASequentialKeepsTemporariesAndFollowsOtherLayers) {
  nn::Linear shared(2, 2);
  nn::Sequential built(shared, F::relu<Node>, nn::LayerNorm(2));
  nn::Sequential chain = std::move(built);
  EXPECT_EQ(&chain.get_parameter({"0", "weight"}), &shared.weight);
  EXPECT_EQ(chain.get_parameter({"2", "bias"}).shape(), Shape({2}));
  EXPECT_ERROR(chain(F::ones<Tensor>({2})), "step 1");
  EXPECT_ERROR(chain.append(shared), "already a member");
}

}  // namespace
}  // namespace primitiv::test
