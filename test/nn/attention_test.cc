// Attention against its plain twin, in one block of queries and in several.
#include "primitiv/devices/gpu_choice.h"
#include "test/support/tables.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Attention);

/// `visible` is {keys, queries}, and shows each query some key.
Node plain_attention(const Node &q, const Node &k, const Node &v, u32 heads, const Node &visible) {
  const Nodes qs = F::split(q, 0, heads), ks = F::split(k, 0, heads), vs = F::split(v, 0, heads);
  Nodes outputs;
  for (u32 i = 0; i < heads; ++i) {
    const Node scores = F::matmul(F::transpose(ks[i]), qs[i]) / std::sqrt(qs[i].shape()[0]);
    outputs.push_back(F::matmul(vs[i], F::softmax(F::where(visible, scores, -INF), 0)));
  }
  return F::concat(outputs, 0);
}

/// The result, then the gradients of q, k and v. The samples share the keys.
std::vector<Floats> outcome(u32 queries, u32 keys, const std::function<Node(const Nodes &)> &attend) {
  const auto variable = [](const Shape &shape, u32 seed) {
    return Variable(shape, random_floats(shape.size(), seed, -2, 2));
  };
  Variable q = variable(Shape({6, queries}, 2), 1), k = variable({6, keys}, 2), v = variable(Shape({4, keys}, 2), 3);
  const Node y = attend({q(), k(), v()});
  (y * node(y.shape(), random_floats(y.shape().size(), 4))).backward();
  return {y.to_vector(), q.gradient(), k.gradient(), v.gradient()};
}

void expect_like_plain_twin(u32 queries, u32 keys, bool causal, const Shape &mask_shape) {
  SCOPED_TRACE(std::to_string(queries) + " queries, mask " + mask_shape.to_string());
  Floats flags = random_floats(mask_shape.size(), 5, -0.5, 1);
  for (std::size_t i = 0; i < flags.size(); ++i) flags[i] = flags[i] > 0 || i % mask_shape[0] == 0 ? 1 : 0;
  const Node mask = node(mask_shape, flags);
  Node visible = mask_shape[1] == queries ? mask : F::broadcast(mask, 1, queries);
  if (mask_shape[0] != keys) visible = F::broadcast(visible, 0, keys);
  if (causal) visible = F::triu(visible, static_cast<int>(queries - keys));
  const auto expected =
      outcome(queries, keys, [&](const Nodes &x) { return plain_attention(x[0], x[1], x[2], 2, visible); });
  const auto actual = outcome(queries, keys, [&](const Nodes &x) {
    return F::attention(x[0], x[1], x[2], {.heads = 2, .causal = causal}, mask_shape == Shape() ? Node() : mask);
  });
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i], 1e-4)) << i;
  Graph::get_default().clear();
}

TEST_P(Attention, MatchesItsPlainTwin) {
  expect_like_plain_twin(1, 7, true, {});
  expect_like_plain_twin(5, 7, true, Shape({7}, 2));
  expect_like_plain_twin(515, 531, true, {});
  expect_like_plain_twin(257, 257, true, Shape({257}, 2));
  expect_like_plain_twin(301, 45, false, {45, 301});
}

TEST_P(Attention, SharesKeysKeepsToItsWindowAndAddsItsBias) {
  for (const auto &[queries, keys, window, causal] : {std::tuple(5U, 9U, 3U, true), {300U, 310U, 20U, false}}) {
    Floats near_enough;
    for (u32 i = 0; i < keys * queries; ++i) {
      const int distance = static_cast<int>(i / keys + keys - queries) - static_cast<int>(i % keys);
      near_enough.push_back(std::abs(distance) < static_cast<int>(window) && (!causal || distance >= 0) ? 1 : 0);
    }
    const auto run = [&, queries = queries, keys = keys](const std::function<Node(const Nodes &)> &attend) {
      Variable bias({keys, 1, 4}, random_floats(keys * 4, 6, -2, 2));
      std::vector<Floats> all = outcome(queries, keys, [&](const Nodes &x) {
        return attend({F::concat({x[0], F::tanh(x[0])}, 0), x[1], x[2], bias()});
      });
      all.push_back(bias.gradient());
      Graph::get_default().clear();
      return all;
    };
    const Shape pairs{keys, queries};
    const auto expected = run([&](const Nodes &x) {
      const Nodes qs = F::split(x[0], 0, 4), ks = F::split(x[1], 0, 2), vs = F::split(x[2], 0, 2);
      Nodes outputs;
      for (u32 i = 0; i < 4; ++i) {
        const Node added = F::broadcast(F::slice(x[3], 2, i, i + 1), 1, pairs[1]);
        const Node scores = F::matmul(F::transpose(ks[i / 2]), qs[i]) / std::sqrt(3) + added;
        outputs.push_back(F::matmul(vs[i / 2], F::softmax(F::where(node(pairs, near_enough), scores, -INF), 0)));
      }
      return F::concat(outputs, 0);
    });
    const F::AttentionOptions options{.heads = 4, .causal = causal, .kv_heads = 2, .window = window};
    const auto actual = run([&](const Nodes &x) { return F::attention(x[0], x[1], x[2], options, {}, x[3]); });
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(near(actual[i], expected[i], 1e-4)) << queries << ", " << i;
  }
}

TEST_P(Attention, CapsItsScoresBeforeItAddsItsBias) {
  const auto run = [](const std::function<Node(const Nodes &, const Node &)> &attend) {
    Variable bias({9, 5}, random_floats(45, 6, -2, 2));
    std::vector<Floats> all = outcome(5, 9, [&](const Nodes &x) { return attend(x, bias()); });
    all.push_back(bias.gradient());
    Graph::get_default().clear();
    return all;
  };
  const auto expected = run([](const Nodes &x, const Node &bias) {
    const Node scores = F::matmul(F::transpose(x[1]), x[0]) * 0.5f;
    return F::matmul(x[2], F::softmax(1.5f * F::tanh(scores / 1.5f) + bias, 0));
  });
  const auto actual = run([](const Nodes &x, const Node &bias) {
    return F::attention(x[0], x[1], x[2], {.scale = 0.5f, .softcap = 1.5f}, {}, bias);
  });
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i], 1e-4)) << i;
}

TEST_P(Attention, TreatsPackedSequencesAsSeparateOnes) {
  constexpr u32 LENGTH = 12;
  const std::vector<Ids> lengths{{7, 0, 5}, {1, 7}};
  const F::Packing packing(lengths, LENGTH);
  EXPECT_EQ(packing.positions().to_ids(),
            (Ids{0, 1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 0, 0, 1, 2, 3, 4, 5, 6, 0, 0, 0, 0}));
  const auto expected = outcome(LENGTH, LENGTH, [&](const Nodes &x) {
    Nodes samples;
    for (u32 sample = 0; sample < 2; ++sample) {
      const Node q = F::batch::slice(x[0], sample, sample + 1), v = F::batch::slice(x[2], sample, sample + 1);
      Nodes parts;
      u32 end = 0;
      for (const u32 length : lengths[sample]) {
        if (length == 0) continue;
        end += length;
        const auto part = [&](const Node &all) { return F::slice(all, 1, end - length, end); };
        parts.push_back(
            F::attention(F::rotary(part(q), 1, 0, 9), F::rotary(part(x[1]), 1, 0, 9), part(v), {.window = 4}));
      }
      if (end < LENGTH) parts.push_back(F::zeros<Node>({4, LENGTH - end}));
      samples.push_back(F::concat(parts, 1));
    }
    return F::batch::concat(samples);
  });
  const auto actual = outcome(LENGTH, LENGTH, [&](const Nodes &x) {
    return F::attention(F::rotary(x[0], 1, packing, 9), F::rotary(x[1], 1, packing, 9), x[2],
                        {.window = 4, .packing = &packing});
  });
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i], 1e-4)) << i;
}

TEST_P(Attention, ABlockTakesANewPackingWithoutANewPlan) {
  if (uses_gpu_back_end(device()) && !devices::find_hardware(spec()).is_gpu)
    GTEST_SKIP() << "a CPU driver takes seconds to build a block's kernels";
  nn::TransformerBlock block(8, 2, {.causal = true, .rotary_base = 100, .softcap = 0.5f});
  const Tensor x = tensor({8, 10}, random_floats(80, 1));
  const auto packed = [&](const Ids &lengths) { return block(x, F::Packing({lengths}, 10)).to_vector(); };
  const Floats last_alone = block(F::slice(x, 1, 4, 10)).to_vector();
  packed({2, 5});
  const std::uint64_t plans = device().statistics().plan_misses;
  const Floats all = packed({1, 3, 6});
  EXPECT_EQ(device().statistics().plan_misses, plans);
  EXPECT_TRUE(near(Floats(all.begin() + 32, all.end()), last_alone, 1e-4));
}

TEST_P(Attention, NeedsNoNewPlanForMoreOfTheSameKeys) {
  Floats numbers = random_floats(std::size_t{4} * 256, 1);
  std::fill(numbers.begin() + std::ptrdiff_t{4} * 9, numbers.end(), std::nanf(""));
  const Tensor all = tensor({4, 256}, numbers), q = tensor({4, 2}, random_floats(8, 2));
  const auto attend = [&](const Tensor &keys) {
    return F::attention(q, keys, keys, {.heads = 2, .causal = true, .window = 6}).to_vector();
  };
  const Floats expected = attend(tensor({4, 9}, Floats(numbers.begin(), numbers.begin() + std::ptrdiff_t{4} * 9)));
  attend(F::slice(all, 1, 0, 5));
  const std::uint64_t plans = device().statistics().plan_misses;
  EXPECT_TRUE(near(attend(F::slice(all, 1, 0, 9)), expected, 1e-5));
  EXPECT_EQ(device().statistics().plan_misses, plans);
}

TEST_P(Attention, HasRightGradientsUnderDropout) {
  const Shape few({4, 5}, 2), many({2, 261});
  const std::vector<Trial> trials = {
      {FORM(F::attention(x[0], x[1], x[2], {.heads = 2, .causal = true, .dropout = 0.3f})), {{4, 5}, {4, 5}, few}},
      {FORM(F::attention(x[0], x[1], x[2], {.dropout = 0.3f})), {many, {2, 5}, {3, 5}}},
  };
  expect_right_gradients(trials);
  if (device().type() != DeviceType::NAIVE) expect_agreement_with_naive(trials);
}

TEST_P(Attention, DropsEachWeightByItself) {
  // With equal scores and the unit matrix for values, the result is the weights.
  const auto weights = [](float rate) {
    return F::attention(F::zeros<Tensor>({1, 512}), F::zeros<Tensor>({1, 40}), F::identity<Tensor>(40),
                        {.dropout = rate});
  };
  const Floats y = (weights(0.25) * 30).to_vector();
  double kept = 0, alike = 0;
  for (std::size_t i = 0; i < y.size(); ++i) {
    ASSERT_NEAR(y[i], y[i] > 0.5 ? 1 : 0, 1e-5);
    kept += y[i];
    alike += y[i] * y[(i + y.size() / 2) % y.size()];
  }
  EXPECT_NEAR(kept / (512 * 40), 0.75, 0.01);
  EXPECT_NEAR(alike / (512 * 40), 0.75 * 0.75, 0.02);
  // The four corners of a square are independent too, though they come from only four random numbers.
  double parity = 0;
  for (std::size_t i = 0; i + 41 < y.size(); ++i)
    parity += (y[i] - 0.75) * (y[i + 1] - 0.75) * (y[i + 40] - 0.75) * (y[i + 41] - 0.75) / std::pow(0.75 * 0.25, 2);
  EXPECT_NEAR(parity / (512 * 40), 0, 0.03);
  EXPECT_EQ(weights(1).to_vector(), Floats(y.size(), 0));
}

TEST_P(Attention, GivesZerosToAQueryThatSeesNothing) {
  expect_results({{FORM(F::attention(x[0], x[0], x[0], {}, x[1])),
                   {{{1, 2}, {3, 3}}, {{1, 2}, {0, 1}}},
                   {{1, 2}, {0, 3}},
                   {0.5, 0.5}}});
}

TEST_P(Attention, NeedsMemoryLinearInTheLength) {
  if (device().type() == DeviceType::NAIVE) GTEST_SKIP() << "Naive does not plan its memory";
  const auto peak_bytes = [&](u32 length) {
    const std::unique_ptr<Device> fresh = make_device(spec());
    Device::set_default(*fresh);
    Parameter p({8, length}, initializers::Normal(0, 1));
    const Node x = F::parameter<Node>(p);
    F::attention(x, x, x, {.dropout = 0.1f}).backward();
    graph().clear();
    fresh->wait();
    return fresh->statistics().peak_bytes;
  };
  EXPECT_LT(peak_bytes(4096), peak_bytes(2048) * 9 / 4);
}

TEST_P(Attention, RefusesBadArguments) {
  const Shape q({4, 3}, 2), k({4, 5});
  expect_errors({
      {FORM(F::attention(x[0], x[1], x[2])), {q, {2, 5}, k}},
      {FORM(F::attention(x[0], x[1], x[2])), {q, k, {4, 3}}},
      {FORM(F::attention(x[0], x[1], x[2])), {q, k, k.resize_batch(3)}},
      {FORM(F::attention(x[0], x[0], x[0])), {{4, 3, 2}}},
      {FORM(F::attention(x[0], x[0], x[0], {.heads = 3})), {q}},
      {FORM(F::attention(x[0], x[0], x[0], {.heads = 0})), {q}},
      {FORM(F::attention(x[0], x[0], x[0], {.heads = 2, .kv_heads = 4})), {q}},
      {FORM(F::attention(x[0], x[0], x[0], {.heads = 2, .kv_heads = 1})), {q}},
      {FORM(F::attention(x[0], x[1], x[1], {.window = 2})), {k, q}},
      {FORM(F::attention(x[0], x[1], x[1], {}, {}, x[2])), {q, k, {3, 5}}},
      {FORM(F::attention(x[0], x[0], x[0], {.dropout = 2})), {q}},
      {FORM(F::attention(x[0], x[1], x[1], {.causal = true})), {k, q}},
      {FORM(F::attention(x[0], x[1], x[1], {}, x[2])), {q, k, {3, 5}}},
      {FORM(F::attention(x[0], x[1], x[1], {}, x[2])), {q, k, Shape({5}, 3)}},
      {FORM(F::attention(x[0], x[0], x[0], {.softcap = -1})), {q}},
      {FORM(F::attention(x[0], x[0], x[0], {.softcap = INF})), {q}},
  });
  EXPECT_ERROR(F::Packing({}, 4), "got 0 sample(s) of 4");
  EXPECT_ERROR(F::Packing({{}}, 0), "got 1 sample(s) of 0");
  EXPECT_ERROR(F::Packing({{4}, {~0U, 2}}, 4), "must fit its length, 4, got 4294967297 in sample 1");
  const F::Packing packing({{3}, {1}, {2}}, 3);
  const Tensor three = F::zeros<Tensor>({4, 3}), five = F::zeros<Tensor>(k);
  EXPECT_ERROR(F::attention(three, five, five, {.packing = &packing}), "the packing's length, 3, got [4,5]");
  EXPECT_ERROR(F::attention(five, three, three, {.packing = &packing}), "the packing's length, 3, got [4,5]");
  EXPECT_ERROR(F::rotary(five, 1, packing), "rotary: packed sequences");
  EXPECT_ERROR(F::rotary(F::zeros<Tensor>(q), 1, packing), "batches must be equal or 1");
  EXPECT_ERROR(nn::MultiHeadAttention(4, 1, {.softcap = -1}), "the soft cap");
}

}  // namespace
}  // namespace primitiv::test
