// Rotary positions, sampling, the cache of keys and values, and recomputation.
#include "test/support/tables.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Generation);

Tensor random_tensor(const Shape &shape, u32 seed) {
  return F::input<Tensor>(shape, random_floats(shape.size(), seed, -1, 1));
}

TEST_P(Generation, RotaryTurnsEachPairByItsAngle) {
  const Floats x = random_floats(std::size_t{8} * 3, 1);
  Floats expected(x.size());
  for (std::size_t at = 0; at < x.size(); ++at) {
    if (at % 4 >= 2) continue;
    const std::size_t position = 5 + at / 8;
    const double angle = static_cast<double>(position) * (at % 4 == 0 ? 1 : 0.1);
    expected[at] = static_cast<float>(x[at] * std::cos(angle) - x[at + 2] * std::sin(angle));
    expected[at + 2] = static_cast<float>(x[at] * std::sin(angle) + x[at + 2] * std::cos(angle));
  }
  EXPECT_TRUE(near(F::rotary(F::input<Tensor>({8, 3}, x), 2, 5, 100), expected));
  expect_right_gradients({{FORM(F::rotary(x[0], 2, 5, 100)), {Shape({8, 3}, 2)}}});
  expect_errors({{FORM(F::rotary(x[0], 2)), {{6, 3}}},
                 {FORM(F::rotary(x[0], 0)), {{6, 3}}},
                 {FORM(F::rotary(x[0], 1, 0, 0)), {{6, 3}}}});
}

TEST_P(Generation, SamplingKeepsToItsLimits) {
  constexpr u32 DRAWS = 20000;
  const Tensor logits =
      F::log(F::input<Tensor>({5}, {0.15f, 0.4f, 0, 0.2f, 0.25f})) + F::zeros<Tensor>(Shape({5}, DRAWS));
  const auto shares = [&](const F::random::SamplingOptions &options) {
    Floats found(5);
    for (const u32 id : F::random::categorical(logits, 0, options).to_ids()) found.at(id) += 1.0f / DRAWS;
    return found;
  };
  EXPECT_TRUE(near(shares({.temperature = 0}), {0, 1, 0, 0, 0}, 1e-3));
  EXPECT_TRUE(
      near(shares({.temperature = 0.5f}), {0.0225 / 0.285, 0.16 / 0.285, 0, 0.04 / 0.285, 0.0625 / 0.285}, 0.015));
  EXPECT_TRUE(near(shares({.top_k = 3}), {0, 0.4 / 0.85, 0, 0.2 / 0.85, 0.25 / 0.85}, 0.015));
  EXPECT_TRUE(near(shares({.top_p = 0.6f}), {0, 0.4 / 0.65, 0, 0, 0.25 / 0.65}, 0.015));
  EXPECT_TRUE(near(shares({.top_k = 2, .top_p = 0.6f}), {0, 1, 0, 0, 0}, 1e-3));
  EXPECT_ERROR(shares({.temperature = -1}), "temperature");
  EXPECT_ERROR(shares({.top_p = 0}), "top_p");
}

TEST_P(Generation, ACachedBlockGivesWhatTheWholeSequenceDoes) {
  nn::TransformerBlock block(16, 4, {.causal = true, .kv_heads = 2, .window = 100, .rotary_base = 100});
  const Tensor x = random_tensor(Shape({16, 260}, 2), 1), expected = block(x);
  nn::KeyValueCache cache;
  EXPECT_TRUE(near(block(F::slice(x, 1, 0, 253), cache), F::slice(expected, 1, 0, 253).to_vector(), 1e-4));
  const Floats all = x.to_vector(), wanted = expected.to_vector();
  const auto token = [](const Floats &from, std::ptrdiff_t i) {
    Floats both(from.begin() + 16 * i, from.begin() + 16 * (i + 1));
    both.insert(both.end(), from.begin() + 16 * (260 + i), from.begin() + 16 * (261 + i));
    return both;
  };
  for (u32 i = 253; i < 260; ++i) {
    EXPECT_TRUE(near(block(F::input<Tensor>(Shape({16}, 2), token(all, i)), cache), token(wanted, i), 1e-4)) << i;
  }
  EXPECT_EQ(cache.length(), 260U);
}

TEST_P(Generation, ACacheKeepsItsTypeItsCopiesAndItsOrder) {
  const auto column = [](float first) {
    return F::cast(F::input<Tensor>(Shape({1}, 2), {first, first + 1}), ElementType::BF16);
  };
  nn::KeyValueCache cache;
  const Tensor early = cache.append(column(0), column(10)).first;
  nn::KeyValueCache other = cache;
  const auto [keys, values] = cache.append(column(2), column(12));
  EXPECT_EQ(keys.type(), ElementType::BF16);
  EXPECT_TRUE(near(values, {10, 12, 11, 13}));
  EXPECT_TRUE(near(other.append(column(4), column(4)).first, {0, 4, 1, 5}));
  EXPECT_TRUE(near(keys, {0, 2, 1, 3}));
  EXPECT_TRUE(near(early, {0, 1}));
  cache.reorder({1, 1});
  EXPECT_ERROR(cache.reorder({2}), "below the batch");
  EXPECT_ERROR(cache.append(F::zeros<Tensor>(Shape({1}, 2)), column(0)), "type");
  EXPECT_ERROR(cache.append(F::zeros<Tensor>({1}), column(0)), "one batch");
  EXPECT_TRUE(near(cache.append(column(6), column(6)).first, {1, 3, 6, 1, 3, 7}));
  cache.clear();
  EXPECT_TRUE(near(cache.append(F::ones<Tensor>({2}), F::ones<Tensor>({3})).first, {1, 1}));
}

TEST_P(Generation, ACacheServesOneLayerUntilItIsCleared) {
  nn::TransformerBlock first(4, 1, {.causal = true}), second(4, 1, {.causal = true});
  const Tensor x = random_tensor({4, 3}, 1);
  nn::KeyValueCache cache;
  first(x, cache);
  nn::KeyValueCache copy = cache;
  EXPECT_ERROR(second(x, cache), "a cache of its own");
  EXPECT_ERROR(second.self_attn(x, copy), "holds 3 position(s) of another layer");
  nn::TransformerBlock moved = std::move(first);
  moved(x, cache);
  EXPECT_EQ(cache.length(), 6U);
  cache.clear();
  EXPECT_TRUE(near(second(x, cache), second(x).to_vector()));
}

TEST(GenerationOnEigen, NewTokensNeedFewPlansAndNoCopies) {
  devices::Eigen device;
  Device::set_default(device);
  nn::TransformerBlock block(32, 4, {.causal = true, .rotary_base = 100});
  std::vector<nn::KeyValueCache> caches(5);
  const std::uint64_t before = device.statistics().plan_misses;
  for (u32 i = 0; i < 1000; ++i) {
    Tensor x = random_tensor({32, i == 0 ? 7U : 1U}, i);
    for (nn::KeyValueCache &cache : caches) x = block(x, cache);
    x.to_vector();
  }
  EXPECT_LE(device.statistics().plan_misses - before, 20U);

  nn::KeyValueCache wide;
  const auto append = [&] {
    wide.append(random_tensor({4096}, 0), random_tensor({4096}, 0));
    device.wait();
    return device.statistics().peak_bytes;
  };
  const std::size_t first = append();
  EXPECT_LT(append(), first + (1 << 20));
}

PRIMITIV_TEST_ON_DEVICES(Recompute);

TEST_P(Recompute, ChangesNoResultGradientOrStatistic) {
  const auto run = [&](bool recomputes) {
    device().set_seed(3);
    nn::Linear first(6, 8), second(8, 6);
    nn::BatchNorm norm(8, {.dim = 0});
    Variable x(Shape({6}, 5), random_floats(30, 1));
    const Node outer = F::tanh(x());
    const auto inner = [&](const Node &h) { return F::dropout(F::relu(norm(first(h))), 0.5f, true); };
    const auto f = [&](const Node &h) { return second(recomputes ? F::recompute(inner, h) : inner(h)) * outer; };
    Node y = x();
    for (int i = 0; i < 2; ++i) y = recomputes ? F::recompute(f, y) : f(y);
    const Node loss = F::batch::sum(F::sum(y * y, 0));
    for (int pass = 0; pass < 2; ++pass) loss.backward();
    const std::vector<Floats> results{y.to_vector(),
                                      x.gradient(),
                                      first.weight.gradient().to_vector(),
                                      norm.weight.gradient().to_vector(),
                                      norm.running_var.value().to_vector(),
                                      F::random::uniform<Tensor>({3}, 0, 1).to_vector()};
    graph().clear();
    return results;
  };
  const std::vector<Floats> expected = run(false), actual = run(true);
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i])) << i;
}

TEST(RecomputeOnEigen, SavesMemory) {
  const auto peak_bytes = [](bool recomputes) {
    devices::Eigen device;
    Device::set_default(device);
    Graph graph;
    const Graph::Scope scope(graph);
    nn::TransformerBlock block(32, 4);
    Node x = F::random::normal<Node>(Shape({32, 64}, 32), 0, 1);
    for (int i = 0; i < 12; ++i) x = recomputes ? F::recompute(block, x) : block(x);
    (x * x).backward();
    graph.clear();
    device.wait();
    return device.statistics().peak_bytes;
  };
  EXPECT_LT(peak_bytes(true), peak_bytes(false) / 3);
}

}  // namespace
}  // namespace primitiv::test
