// What the planner makes of typical scripts: launches, cache hits and memory.
#include <deque>
#include <thread>

#include "primitiv/primitiv.h"
#include "primitiv/runtime/plan_cache.h"
#include "test/plan/plan_device.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using plan::Slot;
using plan::u32;

class Planner : public ::testing::Test {
 protected:
  Planner() {
    Device::set_default(device);
    Graph::set_default(graph);
  }

  template <typename Work>
  std::uint64_t launches(Work work) {
    device.wait();
    const std::uint64_t before = device.statistics().launches;
    work();
    device.wait();
    return device.statistics().launches - before;
  }

  static Tensor data(const Shape &shape) { return F::input<Tensor>(shape, random_floats(shape.size(), 1)); }

  static std::size_t floats_in(Slot::Kind kind) {
    std::size_t floats = 0;
    for (const Slot &slot : PlanDevice::last_plan().slots) floats += slot.kind == kind ? slot.size : 0;
    return floats;
  }

  static std::size_t products() {
    return std::ranges::count_if(PlanDevice::last_plan().steps,
                                 [](const plan::Step &s) { return s.as<plan::ProductStep>() != nullptr; });
  }

  PlanDevice device;
  Graph graph;
};

class Mlp {
 public:
  Mlp() { optimizer.add(w1_, b1_, w2_, b2_); }

  void step(Graph &graph, u32 batch, bool reads_loss = false) {
    const auto p = [](Parameter &parameter) { return F::parameter<Node>(parameter); };
    const Node x = F::input<Node>(Shape({20}, batch), random_floats(std::size_t{20} * batch, batch));
    Node h = F::dropout(F::relu(F::matmul(p(w1_), x) + p(b1_)), 0.5f, true);
    const Node loss = F::softmax_cross_entropy(F::matmul(p(w2_), h) + p(b2_), random_ids(batch, ++steps_, 10), 0);
    optimizer.reset_gradients();
    const Node mean = F::batch::mean(loss);
    h = Node();
    mean.backward();
    optimizer.update();
    if (reads_loss) mean.to_float();
    graph.clear();
  }

  optimizers::Adam optimizer;

 private:
  initializers::Normal normal_{0, 0.1f};
  Parameter w1_{{32, 20}, normal_}, b1_{{32}, normal_}, w2_{{10, 32}, normal_}, b2_{{10}, normal_};
  u32 steps_ = 0;
};

TEST_F(Planner, FusesAChainOfMapsAndStoresOnlyItsEnd) {
  const Tensor x = data({50, 3});
  Tensor y;
  EXPECT_EQ(launches([&] { y = F::tanh(2 * x + F::exp(x)) / F::sigmoid(x); }), 1U);
  EXPECT_EQ(floats_in(Slot::Kind::SCRATCH), 0U);
}

TEST_F(Planner, AReadAfterTheUpdateStoresNoActivationsAndOverwritesTheOptimizersState) {
  Mlp mlp;
  mlp.step(graph, 50);
  const std::uint64_t unread = launches([&] { mlp.step(graph, 50); });
  EXPECT_LE(launches([&] { mlp.step(graph, 50, true); }), unread + 2);
  // New memory goes to the weights, whose old values a second backward pass would need, and to their gradients. A bias
  // and its two moments come from a kernel with rows, which overwrites nothing.
  constexpr std::size_t WEIGHTS = 32 * 20 + 10 * 32, BIASES = 32 + 10, LOSSES = 50 + 1;
  EXPECT_LE(floats_in(Slot::Kind::OUTPUT), 2 * WEIGHTS + 4 * BIASES + LOSSES);
}

TEST_F(Planner, WhatAReadLeftUncomputedServesASecondBackwardPass) {
  Parameter w({3}, {0.5f, -1, 2}), other({3}, {1, 2, 3});
  // More reads than the runtime postpones tapes for.
  std::vector<Node> losses;
  std::vector<Floats> gradients;
  for (int i = 0; i < 7; ++i) {
    const Node hidden = F::stop_gradient(F::exp(F::parameter<Node>(other)));
    losses.push_back(F::sum(F::exp(F::dropout(F::parameter<Node>(w) * hidden, 0.3f, true) / 100), 0));
    w.reset_gradient();
    losses.back().backward();
    other.value() *= 0.5f;
    losses.back().to_float();
    gradients.push_back(w.gradient().to_vector());
  }
  for (std::size_t i = 0; i < losses.size(); ++i) {
    w.reset_gradient();
    losses[i].backward();
    EXPECT_TRUE(near(w.gradient(), gradients[i], 0)) << i;
  }
}

TEST_F(Planner, FindsARoundingAgainThatOnlyTheTapeHolds) {
  const Tensor x = F::input<Tensor>({2}, {257, 3}) + 0;
  F::cast(x, ElementType::BF16);
  Tensor other = x;
  for (int i = 0; i < 200; ++i) other = other + 1;
  EXPECT_EQ(F::cast(x, ElementType::BF16).to_vector(), (std::vector<float>{256, 3}));
}

TEST_F(Planner, SkipsWhatNothingCanRead) {
  EXPECT_EQ(launches([&] { F::exp(data({9})); }), 0U);
}

TEST_F(Planner, MakesOneKernelOfSoftmaxAlongAnyDim) {
  const Tensor x = data(Shape({7, 5}, 3));
  Tensor y;
  for (const u32 dim : {0, 1}) EXPECT_EQ(launches([&] { y = F::softmax(0.5f * x, dim); }), 1U);
}

TEST_F(Planner, FoldsBiasActivationAndDropoutIntoAProduct) {
  const Tensor w = data({6, 4}), b = data({6}), x = data(Shape({4}, 5));
  Tensor y;
  EXPECT_EQ(launches([&] { y = F::dropout(F::lrelu(F::matmul(w, x) + b), 0.5f, true); }), 1U);
}

TEST_F(Planner, FoldsBiasAndActivationIntoAConvolution) {
  const Tensor w = data({3, 3, 2, 4}), b = data({1, 1, 4}), x = data(Shape({5, 6, 2}, 3));
  Tensor y;
  const auto bias = F::broadcast(F::broadcast(b, 0, 5), 1, 6);
  EXPECT_EQ(launches([&] { y = F::lrelu(F::conv2d(x, w, 1, 1, 1, 1, 1, 1) + bias); }), 1U);
}

TEST_F(Planner, LetsAProductStoreItsResultRearranged) {
  const Tensor w = data({48, 4}), same = data({48, 4}), x = data({4, 5});
  const auto rearranged = [](const Tensor &v) {
    return F::flatten(F::permute_dims(F::reshape(v, {16, 3, 5}), {0, 2, 1}));
  };
  Tensor y;
  EXPECT_EQ(launches([&] { y = F::concat({rearranged(F::matmul(w, x)), rearranged(-F::matmul(same, x))}, 0); }), 2U);
  const Floats plain = F::matmul(w, x).to_vector(), both = y.to_vector();
  EXPECT_EQ(both[2 + 16 * 4 + 80 * 1], plain[2 + 16 * 1 + 48 * 4]);
  EXPECT_EQ(both[240 + 16], -plain[48]);
}

TEST_F(Planner, SweepsAValueOnceForSeveralSums) {
  const Tensor x = data({30, 7});
  Tensor sums, squares;
  const auto reduce = [&] {
    sums = F::sum(x, 0);
    squares = F::sum(x * x, 0);
  };
  EXPECT_EQ(launches(reduce), 1U);
}

// Five products, the loss with its gradient, and both biases' sums and updates.
TEST_F(Planner, TrainsAnMlpInSevenLaunches) {
  Mlp mlp;
  EXPECT_EQ(launches([&] { mlp.step(graph, 8); }), 7U);
}

TEST_F(Planner, ReusesThePlanWhateverTheRatesIdsAndDraws) {
  Mlp mlp;
  for (const u32 batch : {8, 3}) mlp.step(graph, batch);
  const Device::Statistics before = device.statistics();
  for (int i = 0; i < 6; ++i) {
    mlp.optimizer.set_learning_rate_scaling(1 / static_cast<float>(i + 1));
    mlp.step(graph, i % 2 == 0 ? 8 : 3);
  }
  EXPECT_EQ(device.statistics().plan_misses, before.plan_misses);
  EXPECT_EQ(device.statistics().plan_hits, before.plan_hits + 6);
}

TEST_F(Planner, ReusesThePlanForEachBatchOfAStoredDataSet) {
  const Tensor all = data(Shape({8}, 1000));
  const Floats numbers = all.to_vector();
  const std::uint64_t before = device.statistics().plan_misses;
  for (u32 first = 0; first < 50; first += 10) {
    EXPECT_TRUE(near(F::slice(F::batch::slice(-F::batch::slice(all, first, first + 10), 0, 1), 0, 0, 1),
                     {-numbers[std::size_t{8} * first]}));
  }
  EXPECT_EQ(device.statistics().plan_misses, before + 1);
}

TEST_F(Planner, OverwritesAnInputOnlyIfNothingElseHoldsIt) {
  Tensor x = data({5000});
  const Floats first = x.to_vector();
  x *= 2;
  device.wait();
  EXPECT_EQ(floats_in(Slot::Kind::OUTPUT), 0U);
  const Tensor copy = x;
  x *= 2;
  device.wait();
  EXPECT_EQ(floats_in(Slot::Kind::OUTPUT), 5000U);
  EXPECT_EQ(copy.to_vector()[7], 2 * first[7]);
  EXPECT_EQ(x.to_vector()[7], 4 * first[7]);
}

TEST_F(Planner, ReusesScratchAfterItsLastReader) {
  const Tensor w = data({32, 32});
  Tensor x = data({32, 32});
  for (int i = 0; i < 20; ++i) x = F::tanh(F::matmul(w, x));
  device.wait();
  EXPECT_EQ(floats_in(Slot::Kind::SCRATCH), 2U * 32 * 32);
}

TEST_F(Planner, MergesTheProductsOfARecurrentNetwork) {
  constexpr u32 STEPS = 9;
  Parameter cell({16, 16}, initializers::XavierUniform()), out({24, 16}, initializers::XavierUniform());
  Node h = F::input<Node>(Shape({16}, 3), random_floats(48, 1));
  std::vector<Node> losses;
  for (u32 t = 0; t < STEPS; ++t) {
    h = F::tanh(F::matmul(F::parameter<Node>(cell), h));
    losses.push_back(F::softmax_cross_entropy(F::matmul(F::parameter<Node>(out), h), random_ids(3, t, 24), 0));
  }
  // The recurrence needs a product for each step in each direction but the last. The output layer needs one in each
  // direction, each weight's gradient one, and all the losses share a launch.
  const auto step = [&] {
    F::sum(losses).backward();
    graph.clear();
  };
  EXPECT_LE(launches(step), 2 * STEPS + 8);
  EXPECT_EQ(products(), 2 * STEPS - 1 + 4);
}

TEST_F(Planner, RunsTheLayersOfARecurrentNetworkSideBySide) {
  const Tensor lower = data({8, 16}), upper = data({8, 16}), x = data({8});
  const auto unroll = [&](int steps) {
    Tensor h = data({8}), g = data({8});
    return launches([&] {
      for (int t = 0; t < steps; ++t) {
        h = F::tanh(F::flip(F::matmul(lower, F::concat({x, h}, 0)), 0));
        g = F::sigmoid(F::flip(F::matmul(upper, F::concat({h, g}, 0)), 0));
      }
    });
  };
  // Each layer has a product and a map at each step.
  EXPECT_EQ(unroll(20) - unroll(10), 10U * 2);
}

TEST_F(Planner, DelaysSmallLoopsToShareALaunch) {
  const Tensor w = data({8, 8});
  Tensor h = data({8}), joined;
  const auto unroll = [&] {
    std::vector<Tensor> outputs;
    for (int t = 0; t < 6; ++t) {
      h = F::matmul(w, h);
      outputs.push_back(F::exp(F::slice(h, 0, 0, 4)));
    }
    joined = F::concat(outputs, 1);
  };
  EXPECT_EQ(launches(unroll), 6U + 1);
}

TEST_F(Planner, UpdatesManySmallParametersInOneLaunch) {
  std::vector<Parameter> parameters(12);
  optimizers::Adam optimizer;
  for (u32 i = 0; i < parameters.size(); ++i) {
    parameters[i].init({i + 2}, initializers::Constant(1));
    optimizer.add(parameters[i]);
  }
  for (Parameter &parameter : parameters) parameter.gradient() = data(parameter.shape());
  EXPECT_EQ(launches([&] { optimizer.update(); }), 1U);
}

TEST_F(Planner, ThreadsDoNotDisturbEachOthersPlans) {
  const Tensor shared = data({5000});
  const auto work = [&] {
    for (int i = 0; i < 50; ++i) EXPECT_EQ(F::sum(F::exp(0 * shared), 0).to_float(), 5000);
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(device.statistics().plan_misses, 1U);
}

TEST(PlannerLimits, AValueThatIsTooLargeFailsAloneAndNeverReadsAsData) {
  PlanDevice device({.largest_buffer = 4096});
  const Tensor small = F::exp(F::zeros<Tensor>({3}, device)), large = F::exp(F::zeros<Tensor>({5000}, device));
  EXPECT_TRUE(near(small, {1, 1, 1}));
  EXPECT_ERROR(large.to_vector(), "exp: the result could not be computed");
  EXPECT_ERROR((large + 1).to_vector(), "20000 bytes");
  EXPECT_TRUE(near(small + 1, {2, 2, 2}));
}

TEST(PlannerLimits, HoldsOneNarrowValueForEachActivation) {
  constexpr u32 LAYERS = 12, WIDTH = 8, BATCH = 512;
  const auto gradient_and_scratch = [](u32 rematerialized_size) {
    PlanDevice device({.rematerialized_size = rematerialized_size});
    device.set_precision(Precision::BF16);
    Graph graph;
    const Graph::Scope scope(graph);
    std::deque<Parameter> weights;
    Node x = F::input<Node>(Shape({WIDTH}, BATCH), random_floats(std::size_t{WIDTH} * BATCH, 1), device);
    for (u32 i = 0; i < LAYERS; ++i) {
      Parameter &weight =
          weights.emplace_back(Shape{WIDTH, WIDTH}, random_floats(std::size_t{WIDTH} * WIDTH, i), device);
      x = F::gelu_tanh(F::matmul(F::parameter<Node>(weight), x));
    }
    x.backward();
    graph.clear();
    std::size_t scratch = 0;
    for (const Slot &slot : PlanDevice::last_plan().slots) scratch += slot.kind == Slot::Kind::SCRATCH ? slot.size : 0;
    return std::pair(weights[LAYERS / 2].gradient().to_vector(), scratch / (WIDTH * BATCH / 2));
  };
  const auto [held_gradient, held] = gradient_and_scratch(WIDTH * BATCH + 1);
  const auto [gradient, repeated] = gradient_and_scratch(WIDTH * BATCH);
  EXPECT_EQ(gradient, held_gradient);
  EXPECT_LE(held, 2 * LAYERS + 4);
  EXPECT_LE(repeated, LAYERS + 4);
}

TEST(PlannerLimits, SharedLaunchesKeepNoLargeValuesAlive) {
  PlanDevice device({.parallel_rows = 64, .shortest_part = 2, .small_loop = 64});
  const auto data = [&](const Shape &shape) { return F::input<Tensor>(shape, random_floats(shape.size(), 1), device); };
  const auto expect_little_scratch = [&](const auto &next) {
    Tensor x = data({16, 64});
    for (int i = 0; i < 20; ++i) x = next(x);
    device.wait();
    std::size_t floats = 0;
    for (const Slot &slot : PlanDevice::last_plan().slots) floats += slot.kind == Slot::Kind::SCRATCH ? slot.size : 0;
    EXPECT_LE(floats, 5U * 16 * 65);
  };
  // Each padding could be written at the start.
  expect_little_scratch([&](const Tensor &x) {
    return F::matmul(F::concat({x, F::zeros<Tensor>({16}, device)}, 1), data({65, 64}));
  });
  // The second stages of all these maxima could share a launch.
  expect_little_scratch([&](const Tensor &x) {
    const Tensor y = F::matmul(data({16, 3}), data({3, 64}));
    return F::matmul(data({16, 16}), x) + (y - F::broadcast(F::max(y, 1), 1, 64));
  });
}

TEST(PlannerLimits, ScratchIsSpreadOverSeveralBuffers) {
  PlanDevice device({.largest_buffer = 4096});
  const Tensor x = F::exp(F::zeros<Tensor>({60, 50}, device));
  EXPECT_TRUE(near(F::sum(F::sum(F::transpose(F::exp(0 * F::transpose(x))) + x, 0), 1), {6000}));
}

TEST(PlannerLimits, TheCacheKeepsFewPlansThatCameOnceAndManyThatRecur) {
  PlanDevice device;
  const auto misses_over = [&](std::uint32_t first, std::uint32_t count) {
    const std::uint64_t before = device.statistics().plan_misses;
    for (std::uint32_t size = first; size < first + count; ++size) F::exp(F::zeros<Tensor>({size}, device)).to_vector();
    return device.statistics().plan_misses - before;
  };
  EXPECT_EQ(misses_over(1, 100), 100);
  EXPECT_EQ(misses_over(1, 100), 0);
  EXPECT_EQ(misses_over(1000, 300), 300);
  EXPECT_EQ(misses_over(1, 100), 0);
  EXPECT_EQ(misses_over(1000, 300), 300 - 128);
  EXPECT_EQ(misses_over(1000, 300), 0);
}

TEST(PlannerLimits, TheCacheKeepsLongPlansThatCameOnceBesideLargeValues) {
  for (const std::size_t peak_floats : {1 << 20, 1 << 29}) {
    plan::PlanCache cache;
    const auto key_of = [](std::uint32_t length) {
      plan::Key key;
      key.append(std::vector<std::uint32_t>(40'000, length));
      return key;
    };
    struct Nothing : plan::Executable {
      Nothing() : Executable({}) {}
      std::uint32_t run(const plan::Bindings & /*bindings*/) override { return 0; }
    };
    for (std::uint32_t length = 0; length < 100; ++length)
      cache.insert(key_of(length), std::make_unique<Nothing>(), peak_floats);
    EXPECT_EQ(cache.find(key_of(0)) != nullptr, peak_floats == 1 << 29);
  }
}

}  // namespace
}  // namespace primitiv::test
