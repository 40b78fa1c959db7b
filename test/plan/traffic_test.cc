// Large intermediate values that a plan must not store: the edges of a graph, transposes, and normalised activations.
#include <deque>

#include "primitiv/tensor/ops/layout.h"
#include "test/plan/plan_device.h"
#include "test/support/api.h"

namespace primitiv::test {
namespace {

using Model = std::function<Node(std::span<const Node>)>;

/// The gradients of a model's sum to seeded parameters of these shapes. They are computed by one plan.
std::vector<Floats> gradients_on(Device &device, const std::vector<Shape> &shapes, const Model &model) {
  Device::set_default(device);
  Graph graph;
  const Graph::Scope scope(graph);
  std::deque<Parameter> parameters;
  Nodes nodes;
  for (const Shape &shape : shapes) {
    nodes.push_back(F::parameter<Node>(parameters.emplace_back(shape, random_floats(shape.size(), nodes.size()))));
  }
  model(nodes).backward();
  graph.clear();
  std::vector<Floats> gradients;
  gradients.reserve(parameters.size());
  for (const Parameter &parameter : parameters) gradients.push_back(parameter.gradient().to_vector());
  return gradients;
}

/// Checks the gradients against Naive's, and returns the steps that computed them.
std::vector<plan::Step> checked_steps(const std::vector<Shape> &shapes, const Model &model,
                                      Precision precision = Precision::FP32, double tolerance = 1e-4) {
  Device &naive = shared_device("naive");
  naive.set_precision(precision);
  const std::vector<Floats> expected = gradients_on(naive, shapes, model);
  naive.set_precision(Precision::FP32);
  PlanDevice device({.rematerialized_size = 1024}, 2);
  device.set_precision(precision);
  std::vector<plan::Step> steps;
  PlanDevice::step_log = &steps;
  const std::vector<Floats> actual = gradients_on(device, shapes, model);
  PlanDevice::step_log = nullptr;
  for (std::size_t i = 0; i < shapes.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i], tolerance)) << i;
  return steps;
}

/// The types of all arrays of this size that the steps write, other than by scattering.
std::vector<plan::Type> arrays_of_size(std::span<const plan::Step> steps, u32 size) {
  std::vector<plan::Type> types;
  for (const plan::Step &step : steps) {
    for (const plan::Store &store : step.loop()->stores) {
      if (store.index == plan::NONE && store.view.size() == size) types.push_back(store.type);
    }
  }
  return types;
}

constexpr u32 WIDTH = 6, VERTICES = 11, EDGES = 97;

Node ends_of_edges(u32 seed) { return F::input_ids<Node>({1, EDGES}, random_ids(EDGES, seed, VERTICES)); }
Node at(const Node &x, const Node &ends) { return F::gather(x, ends, 1); }

TEST(Traffic, WeightedMessagesAreNeverStored) {
  const auto steps = checked_steps({{WIDTH, VERTICES}, {1, EDGES}}, [](std::span<const Node> p) {
    return F::tanh(F::scatter_add(at(F::tanh(p[0]), ends_of_edges(1)) * p[1], ends_of_edges(2), 1, VERTICES));
  });
  EXPECT_TRUE(arrays_of_size(steps, WIDTH * EDGES).empty());
}

TEST(Traffic, MessagesThatDependOnBothEndsAreNeverStored) {
  const auto steps = checked_steps({{WIDTH, VERTICES}, {WIDTH, VERTICES}}, [](std::span<const Node> p) {
    const Node from = ends_of_edges(1), to = ends_of_edges(2);
    const Node source = at(p[0], from), target = at(p[1], to);
    const Node weight = F::sigmoid(F::sum(source * target, 0));
    return F::tanh(F::scatter_add(F::relu(source - target) * weight, to, 1, VERTICES));
  });
  EXPECT_TRUE(arrays_of_size(steps, WIDTH * EDGES).empty());
}

TEST(Traffic, ATransposeBesideANormalisationCostsNoPass) {
  constexpr u32 ROWS = 24, COLUMNS = 40, INNER = 3;
  const auto stores_with = [&](bool transposes) {
    const auto turn = [&](const Node &x) { return transposes ? F::transpose(x) : x; };
    const u32 length = transposes ? COLUMNS : ROWS;
    const auto steps = checked_steps({{ROWS, INNER}, {INNER, COLUMNS}, {length}}, [&](std::span<const Node> p) {
      return F::tanh(turn(F::layer_norm(turn(F::matmul(p[0], p[1])), p[2])));
    });
    return arrays_of_size(steps, ROWS * COLUMNS).size();
  };
  EXPECT_EQ(stores_with(true), stores_with(false));
}

TEST(Traffic, ATransposeBesideAProductCostsNoPass) {
  constexpr u32 CHANNELS = 128, TOKENS = 5, BATCH = 3;
  const auto stores_with = [&](bool mixes_tokens) {
    const auto turn = [&](const Node &x) { return mixes_tokens ? F::transpose(x) : x; };
    const u32 width = mixes_tokens ? TOKENS : CHANNELS;
    const auto steps = checked_steps({{CHANNELS, TOKENS}, {width, width}, {width}}, [&](std::span<const Node> p) {
      const Shape shape({CHANNELS, TOKENS}, BATCH);
      const Node x = node(shape, random_floats(shape.size(), 9)) * p[0];
      return F::tanh(x + turn(F::tanh(F::linear(turn(x), p[1], p[2]))));
    });
    return arrays_of_size(steps, CHANNELS * TOKENS * BATCH).size();
  };
  EXPECT_LE(stores_with(true), stores_with(false));
}

TEST(Traffic, GroupNormalisationOfChannelsLastImagesStoresOnly16Bits) {
  constexpr u32 SIDE = 10, CHANNELS = 16, BATCH = 3;
  const std::vector<Shape> shapes{{3, 3, 8, CHANNELS}, {CHANNELS}, {CHANNELS}, {1, 1, CHANNELS, 8}};
  const auto model = [](std::span<const Node> p) {
    const Shape shape({SIDE, SIDE, 8}, BATCH);
    const Node h = F::conv2d(node(shape, random_floats(shape.size(), 9)), p[0], {.padding = 1});
    Node y = F::conv2d(F::silu(F::group_norm(h, 4, p[1], p[2])), p[3]);
    for (int later = 0; later < 8; ++later) y = F::tanh(y);
    return F::mean_squared_error(y, node(shape, random_floats(shape.size(), 10)));
  };
  const auto steps = checked_steps(shapes, model, Precision::BF16, 1e-2);
  // The convolution's result and the activation's, and then the gradients after and before the normalisation.
  EXPECT_EQ(arrays_of_size(steps, SIDE * SIDE * CHANNELS * BATCH), std::vector(4, plan::Type::BF16));
}

TEST(Layouts, OnlyRotationsOfTheFirstDimsAreFollowed) {
  const Tensor x = ops::dense(ops::constant(shared_device("naive"), Shape({2, 3, 4, 5}, 2), 1));
  const auto is_followed = [&](const std::vector<u32> &order) {
    const Tensor view = ops::permute(x, order), y = ops::add(view, 1.f);
    EXPECT_EQ(ops::Layout(y), ops::Layout(view));
    return !ops::Layout(view).is_natural() && ops::Layout(view).apply(view).shape() == x.shape();
  };
  EXPECT_TRUE(is_followed({1, 0}));
  EXPECT_TRUE(is_followed({1, 2, 0}));
  EXPECT_TRUE(is_followed({2, 0, 1}));
  EXPECT_TRUE(is_followed({1, 2, 3, 0}));
  EXPECT_FALSE(is_followed({0, 2, 1}));
  EXPECT_FALSE(is_followed({2, 1, 0}));
}

}  // namespace
}  // namespace primitiv::test
