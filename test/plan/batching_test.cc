// Graphs that are written one sample at a time. Naive runs each of their operations by itself.
#include <functional>

#include "primitiv/primitiv.h"
#include "test/plan/plan_device.h"
#include "test/plan/random_graph.h"
#include "test/plan/random_program.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;

constexpr u32 WIDTH = 36, WORDS = 40;

/// Trees and DAGs of {WIDTH} nodes. Their cells follow a few recipes, with settings that differ from cell to cell.
class Forest {
 public:
  explicit Forest(u32 seed) : dice_(seed), calls_(calls()) {
    const Shape square{WIDTH, WIDTH};
    for (const Shape &shape : {square, square, Shape{WIDTH, WORDS}, Shape{WIDTH}, Shape{WIDTH}, Shape{3, 3}})
      parameters_.emplace_back(shape, random_floats(shape.size(), dice_.seed(), -0.3f, 0.3f));
    if (dice_.one_in(3)) parameters_[SECOND].set_frozen(true);
    for (u32 i = 0; i < 2; ++i) {
      std::vector<u32> &recipe = recipes_.emplace_back(1, seed * 2 % calls_.size() + i);
      for (u32 more = dice_.below(4); more > 0; --more) recipe.push_back(dice_.below(calls_.size()));
    }
  }

  /// All that a script reads in one step.
  Floats step() {
    std::vector<Node> totals;
    for (u32 trees = 8 + dice_.below(8); trees > 0; --trees) {
      losses_.clear();
      grow(2 + dice_.below(7));
      totals.push_back(F::sum(losses_));
      if (dice_.one_in(10)) read(shared_[dice_.below(shared_.size())]);
    }
    Node total = F::sum(totals);
    if (dice_.one_in(2)) total = total + F::mean(F::mean(shared_), 0);
    read(total);
    for (u32 i = 0; i < 3; ++i) read(shared_[dice_.below(shared_.size())]);
    if (dice_.one_in(2)) shared_.clear();
    if (dice_.one_in(2)) totals[1].backward();
    if (dice_.one_in(4)) read(F::grad(totals[0], weight(FIRST)));
    total.backward();
    for (Parameter &parameter : parameters_) {
      if (!parameter.frozen()) read(parameter.gradient());
    }
    return seen_;
  }

 private:
  enum Weight { FIRST, SECOND, TABLE, GAIN, BIAS, KERNEL };
  using Call = std::function<Node(const Node &, const Node &)>;

  Node weight(u32 which) { return F::parameter<Node>(parameters_[which]); }
  u32 bit() { return dice_.below(2); }
  float scale() { return 0.25f + 0.5f * static_cast<float>(bit()); }
  static Node square(const Node &x) { return F::reshape(x, {6, 6}); }

  template <typename Var>
  void read(const Var &x) {
    std::ranges::copy(x.to_vector(), std::back_inserter(seen_));
  }

  // Two draws never share an expression, where their order would be the compiler's choice.
  std::vector<Call> calls() {
    using X = const Node &;
    return {
        [&](X a, X b) { return F::linear(a, weight(bit()), weight(BIAS)) + b; },
        [&](X a, X b) { return F::matmul(F::transpose(weight(bit())), a) * b; },
        [&](X a, X b) { return F::matmul(weight(FIRST) * scale(), a) - b; },
        [&](X a, X b) { return F::linear(a, weight(SECOND), weight(GAIN) + weight(BIAS)) + b; },
        [&](X a, X b) { return F::slice(F::matmul(F::transpose(weight(TABLE)), a + b), 0, 1, WIDTH + 1); },
        [&](X a, X b) { return F::matmul(square(a), square(b)); },
        [&](X a, X b) { return F::dropout(a, scale(), true) + b; },
        [&](X a, X b) { return F::dropout(weight(BIAS), 0.5f, true) * a + F::dropout(b, 1, true); },
        [&](X a, X b) { return a + b * F::random::normal<Node>({WIDTH}, 0, scale()); },
        [&](X a, X b) {
          return F::attention(square(a), square(b), square(b), {.dropout = 0.25f * static_cast<float>(bit())});
        },
        [&](X a, X b) { return a + F::one_hot(F::random::categorical(F::stop_gradient(b), 0), 0, WIDTH); },
        [&](X a, X b) { return (bit() ? 0.5f - a : a - 0.5f) / (2 + F::abs(b)); },
        [&](X a, X b) { return F::prelu(a, scale()) + F::gelu(b); },
        [&](X a, X b) { return F::elu(a, scale()) * F::silu(b); },
        [&](X a, X b) { return F::pown(a, 2 + static_cast<int>(bit())) + F::pown(b, 0); },
        [&](X a, X b) { return F::clamp(a, -scale(), 0.6f) + F::maximum(a, b); },
        [&](X a, X b) { return F::where(F::less(a, b), a, scale()); },
        [&](X a, X b) { return F::layer_norm(a + weight(BIAS), bit() ? b : weight(GAIN), weight(BIAS), 0.1f); },
        [&](X a, X b) { return F::rms_norm(a, b, scale()); },
        [&](X a, X b) {
          return F::split(F::concat({a, b, a}, 0), 0, 3)[dice_.below(3)];
        },
        [&](X a, X b) {
          const u32 lower = 5 + bit();
          return F::slice(F::concat({a, b}, 0), 0, lower, lower + WIDTH);
        },
        [&](X a, X b) {
          return F::concat({F::reshape(a, {3, 6, 2}), F::reshape(b, {3, 6, 2})}, 2);
        },
        [&](X a, X b) { return F::flip(square(a), bit()) + F::transpose(square(b)); },
        [&](X a, X b) {
          return F::permute_dims(F::reshape(a + b, {3, 3, 4}), bit() ? Ids{1, 0, 2} : Ids{0, 1, 2});
        },
        [&](X a, X b) { return F::softmax(square(a), bit()) + F::log_softmax(square(b), 0); },
        [&](X a, X b) { return square(a) * F::sum(square(b), bit()); },
        [&](X a, X b) { return F::max(square(a), bit()) + F::broadcast(F::logsumexp(square(b), 0), 0, 6); },
        [&](X a, X b) { return F::cumsum(square(a), bit()) + square(b); },
        [&](X a, X b) { return square(a) * F::pick(square(b), {dice_.below(6)}, 1); },
        [&](X a, X b) { return a * F::mean_squared_error(a, b) + F::huber_loss(a, b, scale()); },
        [&](X a, X b) { return square(a) + F::softmax_cross_entropy(square(b), F::sigmoid(square(a)), bit()); },
        [&](X a, X b) { return a + F::softmax_cross_entropy(b, F::argmax(a, 0), 0); },
        [&](X a, X b) {
          const u32 before = bit();
          return F::pad(F::slice(a, 0, 0, WIDTH - 1), 0, before, 1 - before, 0.5f) + b;
        },
        [&](X a, X b) {
          const u32 reach = 1 + bit();
          return F::conv2d(square(a), weight(KERNEL), reach, reach, 1, 1, reach, reach) + square(b);
        },
        [&](X a, X b) {
          const u32 padding = bit(), side = 1 + 2 * padding;
          return F::max_pool2d(square(a), side, side, padding, padding, 1, 1) +
                 F::avg_pool2d(square(b), 3, 3, 1, 1, 1, 1);
        },
        [&](X a, X b) {
          return F::batch::sum(F::batch::concat({a, b}));
        },
        [&](X a, X b) { return F::recompute([&](X x) { return F::dropout(F::tanh(x), 0.5f, true); }, a) + b; },
        [&](X a, X b) { return F::cast(F::cast(F::floor(4 * a), ElementType::BF16), ElementType::F32) * b; },
    };
  }

  Node leaf() {
    switch (dice_.below(8)) {
      case 0: return F::input<Node>({WIDTH}, random_floats(WIDTH, dice_.seed()));
      case 1: return F::constant<Node>({WIDTH}, scale());
      case 2: return weight(GAIN);
      case 3: return shared_.empty() ? weight(BIAS) : shared_[dice_.below(shared_.size())];
      default: return F::embedding(weight(TABLE), {dice_.below(WORDS)}, 1);
    }
  }

  Node grow(u32 leaves) {
    if (leaves == 1) return leaf();
    const u32 on_left = 1 + dice_.below(leaves - 1);
    Node x = grow(on_left);
    const Node other = grow(leaves - on_left);
    for (const u32 call : recipes_[bit()]) x = F::tanh(F::slice(F::flatten(calls_[call](x, other)), 0, 0, WIDTH));
    if (shared_.empty() || !dice_.one_in(4)) shared_.push_back(x);
    losses_.push_back(F::softmax_cross_entropy(x, {dice_.below(WIDTH)}, 0));
    return x;
  }

  Dice dice_;
  std::vector<Call> calls_;
  std::vector<Parameter> parameters_;
  std::vector<std::vector<u32>> recipes_;
  std::vector<Node> shared_, losses_;
  Floats seen_;
};

/// What `script` gives on a device, with a new graph.
Floats run_on(Device &device, const std::function<Floats()> &script) {
  device.set_seed(7);
  Device::set_default(device);
  Graph graph;
  const Graph::Scope scope(graph);
  Floats seen = script();
  graph.clear();
  return seen;
}

::testing::AssertionResult agrees_with_naive(Device &device, const std::function<Floats()> &script) {
  const Floats expected = run_on(shared_device("naive"), script);
  return near(run_on(device, script), expected, 1e-4);
}

void run_forests(Device &device, u32 first, u32 count) {
  for (u32 seed = first; seed < first + count; ++seed) {
    EXPECT_TRUE(agrees_with_naive(device, [=] { return Forest(seed).step(); })) << "seed " << seed;
  }
}

TEST(Batches, OfRandomForestsAgreeWithNaiveInAGpusPlans) {
  PlanDevice device;
  run_forests(device, 1000, program_count(19));
}

PRIMITIV_TEST_ON_DEVICES(Batching);

TEST_P(Batching, RandomForestsAgreeWithNaive) {
  const u32 count = program_count(spec() == "eigen" ? 190 : 0);
  if (count == 0) GTEST_SKIP() << "a forest has hundreds of kernels to build; set PRIMITIV_TEST_PROGRAMS to run it";
  run_forests(device(), 0, count);
}

/// The losses of so many chains of 1 to 5 cells.
std::vector<Node> chains(nn::Linear &cell, u32 count) {
  std::vector<Node> losses;
  for (u32 i = 0; i < count; ++i) {
    Node h = F::input<Node>({8}, random_floats(8, i));
    for (u32 t = 0; t <= i % 5; ++t) h = F::tanh(cell(h));
    losses.push_back(F::softmax_cross_entropy(h, {i % 8}, 0));
  }
  return losses;
}

TEST(Batches, TakeAsManyLaunchesForManySamplesAsForFew) {
  devices::Eigen device;
  const auto launches = [&](u32 count) {
    return run_on(device, [&] {
      nn::Linear cell(8, 8);
      const std::uint64_t before = device.statistics().launches;
      F::mean(chains(cell, count)).backward();
      Graph::get_default().clear();
      return Floats{static_cast<float>(device.statistics().launches - before)};
    })[0];
  };
  EXPECT_LE(launches(2000), launches(50) + 10);
}

/// Sentences of 1 to 40 words, each pooled into one vector.
struct Pooling {
  enum class Way { MEAN, SUM, BY_HAND };

  std::vector<Node> losses(u32 sentences, u32 seed) {
    std::vector<Node> all;
    for (const u32 length : random_ids(sentences, seed, 40)) {
      std::vector<Node> words;
      for (const u32 id : random_ids(length + 1, ++seed, WORDS))
        words.push_back(F::dropout(F::tanh(cell(table.lookup<Node>({id}))), 0.25f, drops));
      all.push_back(F::softmax_cross_entropy(pooled(words), {length % 8}, 0));
    }
    return all;
  }

  Node pooled(const std::vector<Node> &words) const {
    if (way != Way::BY_HAND) return way == Way::MEAN ? F::mean(words) : F::sum(words);
    Node total = words[0];
    for (const Node &word : std::span(words).subspan(1)) total = total + word;
    return total * (1 / static_cast<float>(words.size()));
  }

  Way way;
  bool drops = true;
  nn::Embedding table{WORDS, 8};
  nn::Linear cell{8, 8};
};

TEST(Batches, OfListsOfDifferentLengthsAgreeWithNaive) {
  PlanDevice device;
  for (const Pooling::Way way : {Pooling::Way::MEAN, Pooling::Way::SUM, Pooling::Way::BY_HAND}) {
    const auto script = [&] {
      Pooling model{way};
      const std::vector<Node> losses = model.losses(9, 1);
      Floats seen = F::concat(losses, 0).to_vector();
      F::mean(losses).backward();
      (losses[2] + losses[7]).backward();
      F::sum(F::flatten(F::pown(F::grad(losses[3] + losses[4], F::parameter<Node>(model.cell.weight)), 2)), 0)
          .backward();
      for (const Parameter *parameter : {&model.table.weight, &model.cell.weight, &model.cell.bias})
        std::ranges::copy(parameter->gradient().to_vector(), std::back_inserter(seen));
      return seen;
    };
    EXPECT_TRUE(agrees_with_naive(device, script)) << static_cast<int>(way);
  }
}

TEST(Batches, OfListsOfDifferentLengthsTakeFewLaunchesAndFewPlans) {
  constexpr u32 STEPS = 20;
  devices::Eigen device;
  run_on(device, [&] {
    Pooling model{Pooling::Way::MEAN, false};
    optimizers::SGD sgd;
    sgd.add(model.table, model.cell);
    const Device::Statistics before = device.statistics();
    for (u32 step = 0; step < STEPS; ++step) {
      sgd.reset_gradients();
      F::mean(model.losses(32, 1000 * step)).backward();
      sgd.update();
      Graph::get_default().clear();
    }
    EXPECT_LE(device.statistics().launches - before.launches, 30 * STEPS);
    EXPECT_LE(device.statistics().plan_misses - before.plan_misses, 6U);
    return Floats();
  });
}

TEST_P(Batching, AListThatNoGradientReachesAddsNothingEvenIfItIsInfinite) {
  Parameter w({}, Floats{2});
  std::vector<Node> means;
  for (u32 list = 0; list < 13; ++list) {
    std::vector<Node> logs(list + 1);
    for (Node &log : logs) log = F::log(F::parameter<Node>(w) * F::input<Node>({}, {static_cast<float>(list % 12)}));
    means.push_back(F::mean(logs));
  }
  EXPECT_EQ(F::concat(means, 0).to_vector()[12], -std::numeric_limits<float>::infinity());
  F::sum(std::vector(means.begin() + 1, means.end() - 1)).backward();
  EXPECT_TRUE(near(w.gradient(), {11 / 2.0f}));
}

TEST(Batches, KeepApartCallsThatDifferInOneSetting) {
  using X = const Node &;
  const auto kernel = [] { return F::input<Node>({3, 3}, random_floats(9, 1)); };
  const auto gain = [] { return F::ones<Node>({6}); };
  // Windows give the same shape for a `k` of 0 and of 1, so that only the setting tells their calls apart.
  const std::vector<std::function<Node(X, u32)>> calls = {
      [](X x, u32 k) { return F::clamp(x, -0.5f, static_cast<float>(k)); },
      [](X x, u32 k) { return F::pad(x, 0, 1, 1, static_cast<float>(k)); },
      [](X x, u32 k) { return F::logsumexp(x, k); },
      [](X x, u32 k) { return F::cast(F::argmin(x, k), ElementType::F32); },
      [&](X x, u32 k) { return F::layer_norm(x, gain(), Node(), static_cast<float>(k)); },
      [&](X x, u32 k) { return F::conv2d(x, kernel(), 0, 0, 2 + k, 2, 1, 1); },
      [&](X x, u32 k) { return F::conv2d(x, kernel(), 0, 0, 2, 2 + k, 1, 1); },
      [&](X x, u32 k) { return F::conv2d(x, kernel(), k, 0, 3, 3, 1, 1); },
      [&](X x, u32 k) { return F::conv2d(x, kernel(), 0, k, 3, 3, 1, 1); },
      [](X x, u32 k) { return F::max_pool2d(x, 2 + k, 2, 0, 0, 3, 3); },
      [](X x, u32 k) { return F::max_pool2d(x, 2, 2 + k, 0, 0, 3, 3); },
      [](X x, u32 k) { return F::avg_pool2d(x, 3, 3, k, 0, 3, 3); },
      [](X x, u32 k) { return F::avg_pool2d(x, 3, 3, 0, k, 3, 3); },
      [](X x, u32 k) { return F::avg_pool2d(x, 2, 2, 0, 0, 3 + k, 3); },
      [](X x, u32 k) { return F::avg_pool2d(x, 2, 2, 0, 0, 3, 3 + k); },
  };
  for (std::size_t call = 0; call < calls.size(); ++call) {
    const auto script = [&] {
      std::vector<Node> results(40);
      for (u32 i = 0; i < results.size(); ++i)
        results[i] = F::flatten(calls[call](F::input<Node>({6, 6}, random_floats(36, i)), i % 2));
      return F::concat(results, 0).to_vector();
    };
    EXPECT_TRUE(agrees_with_naive(shared_device("eigen"), script)) << "call " << call;
  }
}

TEST_P(Batching, AMemberThatNoGradientReachesAddsNothingEvenIfItIsInfinite) {
  Parameter w({}, Floats{2});
  std::vector<Node> logs(40);
  for (u32 i = 0; i < logs.size(); ++i)
    logs[i] = F::log(F::parameter<Node>(w) * F::input<Node>({}, {static_cast<float>(i)}));
  EXPECT_EQ(F::concat(logs, 0).to_vector()[0], -std::numeric_limits<float>::infinity());
  F::sum(std::vector(logs.begin() + 1, logs.end())).backward();
  EXPECT_TRUE(near(w.gradient(), {39 / 2.0f}));
}

TEST_P(Batching, BackwardUsesTheWeightsThatTheBatchRead) {
  Parameter w({}, Floats{3});
  std::vector<Node> squares(40);
  for (Node &square : squares) square = F::parameter<Node>(w) * (F::parameter<Node>(w) * F::ones<Node>({}));
  const Node total = F::sum(squares);
  EXPECT_TRUE(near(total, {40 * 9}));
  w.value() = F::constant<Tensor>({}, 100);
  total.backward();
  EXPECT_TRUE(near(w.gradient(), {40 * 6}));
}

TEST_P(Batching, SecondDerivativesPassThroughBatches) {
  Parameter w({}, Floats{0.5f});
  std::vector<Node> xs, cubes;
  for (u32 i = 0; i < 40; ++i) {
    xs.push_back(F::input<Node>({}, {static_cast<float>(i)}));
    cubes.push_back(F::pown(F::parameter<Node>(w) * xs.back(), 3));
  }
  const Node total = F::sum(cubes);
  total.to_float();
  // The slope at x is 3 w^3 x^2, and its own slope in w is 9 w^2 x^2.
  F::sum(F::grad(total, xs)).backward();
  EXPECT_TRUE(near(w.gradient(), {9 * 0.25f * 39 * 40 * 79 / 6}));
}

TEST(Batches, RoundWhereSingleOperationsDoInMixedPrecision) {
  devices::Eigen device;
  const auto script = [] {
    Device::get_default().set_precision(Precision::BF16);
    nn::Linear cell(8, 8);
    Floats seen = F::concat(chains(cell, 50), 0).to_vector();
    Device::get_default().set_precision(Precision::FP32);
    return seen;
  };
  EXPECT_TRUE(agrees_with_naive(device, script));
}

}  // namespace
}  // namespace primitiv::test
