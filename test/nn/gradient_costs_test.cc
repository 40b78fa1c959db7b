// Gradients whose cost must grow no faster than the size of the job.
#include <map>

#include "primitiv/devices/gpu_choice.h"
#include "test/support/api.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(GradientCosts);

/// By how much the peak of memory grows from `work(size)` to `work(4 * size)`, each on a new device.
double growth(const std::string &spec, u32 size, const std::function<void(u32)> &work) {
  const auto peak_bytes = [&](u32 n) {
    const std::unique_ptr<Device> fresh = make_device(spec);
    Device::set_default(*fresh);
    work(n);
    return static_cast<double>(fresh->statistics().peak_bytes);
  };
  return peak_bytes(4 * size) / peak_bytes(size);
}

/// `f` moves the elements of x without changing them. For y = sin(f(x)), the sum of the squares of y's gradient then
/// has the gradient -sin(2 x).
void expect_penalty(const Shape &shape, const std::function<Nodes(const Node &)> &f) {
  const Floats values = random_floats(shape.size(), 1);
  Variable variable(shape, values);
  const Node x = variable();
  Nodes sums;
  for (const Node &part : f(x)) sums.push_back(F::batch::sum(F::sum(F::flatten(F::sin(part)), 0)));
  const Node slope = F::grad(F::sum(sums), x);
  (slope * slope).backward();
  Graph::get_default().clear();
  Floats expected;
  for (const float value : values) expected.push_back(-std::sin(2 * value));
  EXPECT_TRUE(near(variable.gradient(), expected));
}

TEST_P(GradientCosts, APenaltyThroughManyPartsTakesLinearMemory) {
  const auto of_columns = [](const std::function<Nodes(const Node &, u32)> &f) {
    return [f](u32 n) { expect_penalty({16, n}, [&](const Node &x) { return f(x, n); }); };
  };
  const auto each = [](u32 n, const std::function<Node(u32)> &part) {
    Nodes parts;
    for (u32 i = 0; i < n; ++i) parts.push_back(part(i));
    return parts;
  };
  const std::map<std::string, std::function<Nodes(const Node &, u32)>> ways{
      {"split", [](const Node &x, u32 n) { return F::split(x, 1, n); }},
      {"concat", [](const Node &x, u32 n) { return Nodes{F::concat(F::split(x, 1, n), 1)}; }},
      {"concat of rows", [](const Node &x, u32 n) { return Nodes{F::concat(F::split(F::transpose(x), 0, n), 0)}; }},
      {"batch::concat", [](const Node &x, u32 n) { return Nodes{F::batch::concat(F::split(x, 1, n))}; }},
      {"batch::split", [](const Node &x, u32 n) { return F::batch::split(F::batch::from_dim(x, 1), n); }},
      {"slice", [&](const Node &x, u32 n) { return each(n, [&](u32 i) { return F::slice(x, 1, i, i + 1); }); }},
      {"pick", [&](const Node &x, u32 n) { return each(n, [&](u32 i) { return F::pick(x, {i}, 1); }); }},
      {"gather", [&](const Node &x,
                     u32 n) { return each(n, [&](u32 i) { return F::gather(x, F::input_ids<Node>({}, {i}), 1); }); }},
  };
  for (const auto &[name, way] : ways) EXPECT_LT(growth(spec(), 100, of_columns(way)), 6) << name;
}

/// A recurrent network on single samples of several lengths, which the graph batches by itself.
Node loss_of_single_sequences(const Node &w) {
  Nodes losses;
  for (u32 sample = 0; sample < 32; ++sample) {
    Node h = node({w.shape()[0]}, random_floats(w.shape()[0], sample));
    for (u32 t = 0; t < 3 + sample % 2; ++t) h = F::tanh(F::matmul(w, h));
    losses.push_back(F::sum(h, 0));
  }
  return F::sum(losses);
}

TEST_P(GradientCosts, GradTakesTheLaunchesAndTheMemoryOfBackward) {
  const auto measure = [&](bool uses_grad) {
    const std::unique_ptr<Device> fresh = make_device(spec());
    Device::set_default(*fresh);
    Parameter w({16, 16}, random_floats(256, 1));
    Tensor gradient;
    if (uses_grad) {
      const Node weight = F::parameter<Node>(w);
      gradient = F::grad(loss_of_single_sequences(weight), weight).value();
    } else {
      loss_of_single_sequences(F::parameter<Node>(w)).backward();
      gradient = w.gradient();
    }
    Graph::get_default().clear();
    const Floats values = gradient.to_vector();
    return std::pair(values, fresh->statistics());
  };
  const auto [expected, of_backward] = measure(false);
  const auto [actual, of_grad] = measure(true);
  EXPECT_TRUE(near(actual, expected));
  EXPECT_LE(of_grad.launches, of_backward.launches);
  EXPECT_LE(of_grad.peak_bytes, of_backward.peak_bytes);
}

TEST_P(GradientCosts, APenaltyOnBatchedSingleSamplesMatchesFiniteDifferences) {
  Parameter w({4, 4}, random_floats(16, 1));
  const auto penalty = [&] {
    const Node weight = F::parameter<Node>(w), slope = F::grad(loss_of_single_sequences(weight), weight);
    return slope * slope;
  };
  const GradientReport report = check_gradients(penalty, {&w});
  EXPECT_TRUE(report.ok()) << report;
}

TEST_P(GradientCosts, SmallLookupsOfOneValueAddUp) {
  // Two samples share a table of 2 x 300 x 2. They gather along its middle dim, and also pick there.
  const auto lookups = [](const Node &x) {
    const Node ids = F::input_ids<Node>(Shape({2, 1, 2}, 2), {0, 1, 2, 3, 0, 5, 6, 7});
    return F::gather(x, ids, 1) * node(ids.shape(), counting(8)) + F::gather(x, F::input_ids<Node>({}, {9}), 1) +
           F::pick(x, {9, 8}, 1);
  };
  Floats expected(1200, 0);
  const auto at = [&](u32 i, u32 j, u32 k) -> float & { return expected[i + 2 * j + 600 * k]; };
  const Ids ids{0, 1, 2, 3, 0, 5, 6, 7};
  for (u32 n = 0; n < 8; ++n) {
    at(n % 2, ids[n], n / 2 % 2) += static_cast<float>(n + 1);
    at(n % 2, 9, n / 2 % 2) += 1;
    at(n % 2, 9 - n / 4, n / 2 % 2) += 1;
  }
  EXPECT_TRUE(near(gradient_of(lookups, {2, 300, 2}, counting(1200)), expected));
}

TEST_P(GradientCosts, AttentionWithATrainedBiasTakesLinearMemory) {
  if (device().type() == DeviceType::NAIVE) GTEST_SKIP() << "Naive does not plan its memory";
  // A GPU gives small products one launch, and so holds the scores of the first 2,048 positions at once, in some 20 MB.
  const bool is_gpu = uses_gpu_back_end(device()) && devices::find_hardware(spec()).is_gpu;
  const u32 length = is_gpu ? 4096 : 512;
  struct Setting {
    u32 heads, window;
    bool by_key;  ///< Or else by query.
  };
  for (const Setting &setting : {Setting{1, 0, true}, {4, 64, true}, {4, 64, false}}) {
    const auto work = [&](u32 n) {
      Parameter p({16, n}, initializers::Normal(0, 1));
      Parameter bias({setting.by_key ? n : 1, setting.by_key ? 1 : n, setting.heads}, initializers::Normal(0, 1));
      const Node x = F::parameter<Node>(p);
      const F::AttentionOptions options{.heads = setting.heads, .causal = true, .window = setting.window};
      F::attention(x, x, x, options, {}, F::parameter<Node>(bias)).backward();
      graph().clear();
      // Adding one number to all scores changes nothing.
      EXPECT_NEAR(F::mean(F::flatten(bias.gradient()), 0).to_float(), 0, 1e-4);
    };
    EXPECT_LT(growth(spec(), length, work), 6) << setting.heads << " heads, window " << setting.window;
  }
}

TEST_P(GradientCosts, ABroadcastBiasGetsTheSumOfAFullOnesGradient) {
  constexpr u32 QUERIES = 300, KEYS = 310, HEADS = 4;
  const auto gradient = [&](const Shape &shape, bool is_stretched) {
    device().set_seed(1);
    Variable bias(shape, random_floats(shape.size(), 1));
    Node given = bias();
    for (const auto &[dim, size] : {std::pair(0U, KEYS), {1U, QUERIES}, {2U, HEADS}}) {
      if (is_stretched && shape[dim] == 1) given = F::broadcast(given, dim, size);
    }
    const Node q = node(Shape({16, QUERIES}, 2), random_floats(std::size_t{32} * QUERIES, 2));
    const Node k = node(Shape({8, KEYS}, 2), random_floats(std::size_t{16} * KEYS, 3));
    const F::AttentionOptions options{.heads = HEADS, .dropout = 0.25, .kv_heads = 2, .window = 40};
    F::sin(F::attention(q, k, k, options, {}, given)).backward();
    graph().clear();
    return bias.gradient();
  };
  for (const Shape &shape : {Shape({KEYS}), Shape({KEYS, 1, HEADS}, 2), Shape({1, QUERIES}), Shape({KEYS, QUERIES})})
    EXPECT_TRUE(near(gradient(shape, false), gradient(shape, true), 1e-4)) << shape.to_string();
}

}  // namespace
}  // namespace primitiv::test
