// The mixture of experts, against a dense one in which every expert sees every token.
#include "primitiv/primitiv.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;

PRIMITIV_TEST_ON_DEVICES(Experts);

/// For tokens {width, count} without a batch.
nn::MixtureOfExperts::Result<Node> densely(nn::MixtureOfExperts &layer, const nn::MixtureOfExpertsOptions &options,
                                           const Node &x) {
  const u32 experts = layer.up.shape()[2];
  const Node scores = F::softmax(layer.router(x), 0);
  const Node least = F::slice(F::topk(scores, options.top_k, 0).values, 0, options.top_k - 1, options.top_k);
  const Node is_chosen = F::less_equal(least, scores), kept = scores * is_chosen;
  const Node weights = options.normalize && options.top_k > 1 ? kept / F::sum(kept, 0) : kept;
  std::vector<Node> terms;
  for (u32 i = 0; i < experts; ++i) {
    const auto project = [&](Parameter &all, const Node &columns) {
      return F::matmul(F::transpose(F::slice(F::parameter<Node>(all), 2, i, i + 1)), columns);
    };
    const Node up = project(layer.up, x), hidden = options.gated ? F::silu(project(layer.gate, x)) * up : F::gelu(up);
    terms.push_back(project(layer.down, hidden) * F::slice(weights, 0, i, i + 1));
  }
  const Node shares = F::mean(is_chosen, 1) / static_cast<float>(options.top_k);
  return {F::sum(terms), F::sum(shares * F::mean(scores, 1), 0) * static_cast<float>(experts)};
}

TEST_P(Experts, AgreeWithADenseMixture) {
  const Floats numbers = random_floats(6 * 7 * 3, 1, -3, 3), pull = random_floats(numbers.size(), 2);
  for (const nn::MixtureOfExpertsOptions &options : {nn::MixtureOfExpertsOptions{}, {.top_k = 1, .gated = false}}) {
    // A CPU driver takes seconds to build the kernels of each layer.
    if (uses_gpu_back_end(device()) && !options.gated) continue;
    const auto results = [&](Device &on, const Shape &shape, const auto &mix) {
      Device::set_default(on);
      nn::MixtureOfExperts layer(6, 10, 5, options);
      u32 seed = 3;
      for (const auto &[name, parameter] : layer.get_all_parameters())
        parameter->value() =
            F::input<Tensor>(parameter->shape(), random_floats(parameter->shape().size(), ++seed, -0.5, 0.5));
      for (const auto &[name, parameter] : layer.get_all_parameters()) parameter->reset_gradient();
      const Node x = F::input<Node>(shape, numbers);
      const auto [y, balance] = mix(layer, x);
      const Node loss = F::batch::sum(F::sum(F::flatten(y * F::input<Node>(shape, pull)), 0)) + balance;
      std::vector<Floats> all{y.to_vector(), balance.to_vector(), F::grad(loss, x).to_vector()};
      loss.backward();
      for (const auto &[name, parameter] : layer.get_all_parameters()) all.push_back(parameter->gradient().to_vector());
      graph().clear();
      return all;
    };
    const auto expected = results(shared_device("naive"), {6, 21}, [&](nn::MixtureOfExperts &layer, const Node &x) {
      return densely(layer, options, x);
    });
    const auto actual = results(device(), Shape({6, 7}, 3), [&](nn::MixtureOfExperts &layer, const Node &x) {
      if (spec() == "naive") {
        EXPECT_TRUE(near(layer(F::input<Tensor>({6, 7, 3}, numbers)), expected[0]));
      }
      return layer.with_balance_loss(x);
    });
    for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i])) << i;
  }
}

TEST(ExpertsOnEigen, TrainWithOnePlanInMixedPrecision) {
  const auto device = make_device("eigen");
  device->set_precision(Precision::BF16);
  Device::set_default(*device);
  Graph graph;
  const Graph::Scope scope(graph);
  nn::MixtureOfExperts layer(8, 32, 4);
  optimizers::Adam optimizer(0.02F);
  optimizer.add(layer);
  Floats losses;
  std::uint64_t plans = 0;
  for (u32 step = 0; step < 60; ++step) {
    if (step == 5) plans = device->statistics().plan_misses;
    graph.clear();
    const Node x = F::input<Node>(Shape({8, 16}, 4), random_floats(512, step));
    const auto [y, balance] = layer.with_balance_loss(x);
    EXPECT_EQ(y.type(), ElementType::BF16);
    const Node error = y - x * x, loss = F::batch::mean(F::mean(F::flatten(error * error), 0)) + 0.01F * balance;
    optimizer.reset_gradients();
    loss.backward();
    optimizer.update();
    losses.push_back(loss.to_float());
  }
  EXPECT_LT(losses.back(), losses.front() / 3);
  EXPECT_EQ(device->statistics().plan_misses, plans);
  Device::set_default(shared_device("naive"));
}

TEST(ExpertsOnNaive, HaveRightSecondDerivatives) {
  Device::set_default(shared_device("naive"));
  Graph graph;
  const Graph::Scope scope(graph);
  nn::MixtureOfExperts layer(3, 4, 3);
  const std::vector<Tensor> inputs{F::input<Tensor>({3, 5}, random_floats(15, 1, -3, 3))};
  const GradientReport report =
      check_gradients([&](const std::vector<Node> &x) { return F::sin(layer(x[0])); }, inputs, {.second_order = true});
  EXPECT_TRUE(report.ok() && report.second_order) << report;
}

TEST(ExpertsOnNaive, RefuseBadArguments) {
  Device::set_default(shared_device("naive"));
  EXPECT_ERROR(nn::MixtureOfExperts(0, 4, 2), "MixtureOfExperts: the width");
  EXPECT_ERROR(nn::MixtureOfExperts(4, 4, 1), "top_k of 2 and 1 experts");
  EXPECT_ERROR(nn::MixtureOfExperts(4, 4, 2, {.top_k = 0}), "top_k");
  EXPECT_ERROR(nn::MixtureOfExperts(4, 4, 2)(F::ones<Tensor>({3, 4})), "the layer's width, 4");
  EXPECT_ERROR(nn::MixtureOfExperts(1, 1, 2)(F::ones<Tensor>({1, 1 << 24})), "tokens times top_k");
}

}  // namespace
}  // namespace primitiv::test
