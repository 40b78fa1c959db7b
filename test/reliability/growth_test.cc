// Calls that a script may repeat any number of times. These cases check the results; `slow.sh growth` counts their
// instructions at two sizes.
//
// PRIMITIV_TEST_REPEATS   how often each repeats its call
#include <deque>

#include "test/support/api.h"

namespace primitiv::test {
namespace {

class Growth : public ::testing::Test {
 protected:
  Growth() {
    device.set_threads(1);
    Device::set_default(device);
    Graph::set_default(graph);
  }

  static u32 repeats() {
    const char *asked = std::getenv("PRIMITIV_TEST_REPEATS");
    return asked != nullptr ? std::stoul(asked) : 50;
  }
  /// The gradient of the sum of `n` terms must add up to `n`.
  void expect_gradient_of_each(Parameter &p, const std::function<Node(u32)> &term) {
    Nodes terms;
    for (u32 i = 0; i < n; ++i) terms.push_back(term(i));
    F::sum(terms).backward();
    EXPECT_EQ(F::sum(F::flatten(p.gradient()), 0).to_float(), n);
  }

  const u32 n = repeats();
  devices::Eigen device;
  Graph graph;
};

TEST_F(Growth, OfNothing) { EXPECT_EQ(F::exp(F::zeros<Tensor>({})).to_float(), 1); }

TEST_F(Growth, OfAModelsParameters) {
  std::deque<Parameter> parameters(n);
  Model model;
  for (u32 i = 0; i < n; ++i) model.add(std::to_string(i), parameters[i]);
  EXPECT_EQ(model.get_all_parameters().size(), n);
}

TEST_F(Growth, OfNestedModels) {
  std::deque<Model> models(n);
  for (u32 i = 1; i < n; ++i) models[i].add("inner", models[i - 1]);
  EXPECT_ERROR(models[0].add("outer", models.back()), "contain itself");
}

TEST_F(Growth, OfAnOptimizersParameters) {
  std::deque<Parameter> parameters;
  optimizers::MomentumSGD sgd(1);
  for (u32 i = 0; i < n; ++i) {
    sgd.add(parameters.emplace_back(Shape(), Floats{3}));
    parameters.back().gradient().reset(1);
  }
  sgd.update();
  EXPECT_EQ(parameters.back().value().to_float(), 2);
}

TEST_F(Growth, OfBackwardPassesInOneGraph) {
  Parameter p({}, {1});
  const Node shared = F::parameter<Node>(p) + 1;
  for (u32 i = 0; i < n; ++i) (shared * F::parameter<Node>(p)).backward();
  EXPECT_EQ(p.gradient().to_float(), 3 * n);
}

TEST_F(Growth, OfPicksFromOneTable) {
  Parameter table({1, 10}, counting(10));
  expect_gradient_of_each(table, [&](u32 i) { return F::pick(F::parameter<Node>(table), {i % 10}, 1); });
}

TEST_F(Growth, OfGathersFromOneTable) {
  Parameter table({10}, counting(10));
  const Node whole = F::parameter<Node>(table);
  expect_gradient_of_each(table, [&](u32 i) { return F::gather(whole, node({}, {static_cast<float>(i % 10)}), 0); });
}

TEST_F(Growth, OfTheResultsOfOneSplit) {
  Parameter p({n}, counting(n));
  const Nodes parts = F::split(F::parameter<Node>(p), 0, n);
  expect_gradient_of_each(p, [&](u32 i) { return F::abs(parts[i]); });
}

TEST_F(Growth, OfUploads) {
  const Floats ones(4100, 1);
  for (int round = 0; round < 2; ++round) {
    Tensors uploads;
    for (u32 i = 0; i < n; ++i) uploads.push_back(tensor({4100}, ones));
    EXPECT_EQ(F::sum(uploads).to_vector().back(), n);
  }
}

}  // namespace
}  // namespace primitiv::test
