// Calls of attention that reach every edge of its kernels, to be compared with Naive's composed form.
#pragma once

#include <deque>
#include <optional>

#include "primitiv/primitiv.h"
#include "test/support/support.h"

namespace primitiv::test {

struct AttentionCase {
  std::uint32_t key_width, value_width, queries, keys, batch;
  functions::AttentionOptions options;
  Shape mask = {}, bias = {};  ///< None if a scalar.
  std::vector<std::vector<std::uint32_t>> packed_lengths = {};
};

inline std::vector<AttentionCase> attention_cases() {
  return {
      {12,
       20,
       70,
       133,
       2,
       {.heads = 4, .causal = true, .dropout = 0.25f, .kv_heads = 2, .window = 50},
       Shape({133}, 2),
       {133, 70, 4}},
      {8,
       8,
       210,
       210,
       2,
       {.heads = 2, .kv_heads = 1, .softcap = 0.7f},
       {210, 210, 2},
       {210, 1, 2},
       {{3, 150, 0, 57}, {70, 9}}},
      {16, 16, 1, 700, 1, {.heads = 2, .causal = true}},
      {64, 64, 300, 300, 1, {.heads = 2, .causal = true}},
      {128, 128, 259, 391, 1, {.heads = 2, .causal = true, .kv_heads = 1}},
      {5, 3, 301, 45, 2, {.heads = 2, .scale = -0.5f}, {45, 301}},
      {80, 40, 290, 290, 1, {.heads = 2, .dropout = 0.1f, .window = 33}, {}, {290, 1, 2}},
      {256, 136, 65, 130, 1, {.heads = 1, .causal = true}},
      {64, 64, 197, 197, 2, {.heads = 3}},
      {64, 64, 230, 230, 2, {.causal = true, .dropout = 0.1f}, {}, {}, {{130, 1, 99}, {}}},
      {8, 8, 515, 515, 1, {.causal = true, .dropout = 0.5f, .softcap = 2}, {515}, {515, 515}},
      {16, 16, 150, 70, 2, {.heads = 2}, Shape({1, 150}, 2), {1, 150}},
      {16, 16, 3, 700, 1, {.heads = 1, .dropout = 0.2f, .window = 601}, {700, 3}, {700}},
  };
}

/// Hides some pairs at random, and some rectangles that cover whole tiles. One key in eleven is hidden from all.
inline Floats attention_mask(const Shape &shape) {
  Floats flags = random_floats(shape.size(), shape.size(), -1, 1);
  for (std::size_t i = 0; i < flags.size(); ++i) {
    const std::size_t key = i % shape[0], query = i / shape[0] % shape[1], layer = i / shape[0] / shape[1];
    const bool is_hidden = flags[i] < -0.5f || (key / 130 + query / 130 + layer) % 3 == 1 || key % 11 == 10;
    flags[i] = is_hidden ? 0 : 1;
  }
  return flags;
}

/// NaN at the positions that are padding, or keys that the mask hides from all, and 0 elsewhere.
inline Node poison(const AttentionCase &c, const Shape &shape, bool are_keys) {
  const auto batch = static_cast<std::uint32_t>(std::max<std::size_t>(c.packed_lengths.size(), 1));
  Floats numbers;
  for (std::uint32_t sample = 0; sample < batch; ++sample) {
    std::uint32_t real = c.packed_lengths.empty() ? shape[1] : 0;
    for (std::size_t i = 0; !c.packed_lengths.empty() && i < c.packed_lengths[sample].size(); ++i)
      real += c.packed_lengths[sample][i];
    for (std::uint32_t position = 0; position < shape[1]; ++position) {
      const bool is_masked = are_keys && c.mask[0] > 1 && position % 11 == 10;
      numbers.insert(numbers.end(), shape[0], is_masked || position >= real ? std::nanf("") : 0);
    }
  }
  return functions::input<Node>(shape.resize_batch(batch), numbers);
}

/// The result, and the gradients of the queries, keys, values and bias.
inline std::vector<Floats> attention_outcome(Device &device, const AttentionCase &c, Precision precision) {
  namespace F = functions;
  device.set_precision(precision);
  device.set_seed(7);
  Device::set_default(device);
  Graph graph;
  const Graph::Scope scope(graph);
  std::deque<Parameter> parameters;
  const auto input = [&](const Shape &shape) {
    return F::input<Node>(shape, random_floats(shape.size(), shape.size(), -1, 1));
  };
  const auto variable = [&](const Shape &shape, std::uint32_t batch) {
    parameters.emplace_back(shape, random_floats(shape.size(), parameters.size(), -1, 1)).reset_gradient();
    return F::parameter<Node>(parameters.back()) + input(shape.resize_batch(batch));
  };
  const std::uint32_t heads = c.options.heads, key_heads = c.options.kv_heads > 0 ? c.options.kv_heads : heads;
  const Node q = variable({c.key_width * heads, c.queries}, c.batch),
             k = variable({c.key_width * key_heads, c.keys}, 1);
  const Node v = variable({c.value_width * key_heads, c.keys}, c.batch);
  const Node mask = c.mask == Shape() ? Node() : F::input<Node>(c.mask, attention_mask(c.mask));
  const Node bias = c.bias == Shape() ? Node() : variable(c.bias, 1);
  std::optional<F::Packing> packing;
  F::AttentionOptions options = c.options;
  if (!c.packed_lengths.empty()) options.packing = &packing.emplace(c.packed_lengths, c.keys);
  const Node y = F::attention(q + poison(c, q.shape(), false), k + poison(c, k.shape(), true),
                              v + poison(c, v.shape(), true), options, mask, bias);
  (y * input(y.shape())).backward();
  std::vector<Floats> results{y.to_vector()};
  for (const Parameter &each : parameters) results.push_back(each.gradient().to_vector());
  device.set_precision(Precision::FP32);
  return results;
}

/// No element may be off by more than a few roundings of the largest.
inline void expect_attention_like_naive(Device &device, const AttentionCase &c, Precision precision) {
  const double tolerance = precision == Precision::BF16 ? 0x1p-6 : precision == Precision::TF32 ? 0x1p-8 : 1e-5;
  const std::vector<Floats> expected = attention_outcome(shared_device("naive"), c, precision);
  const std::vector<Floats> actual = attention_outcome(device, c, precision);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    double largest = 0, error = 0;
    for (std::size_t j = 0; j < expected[i].size(); ++j) {
      largest = std::max<double>(largest, std::abs(expected[i][j]));
      const double difference = std::abs(actual[i][j] - expected[i][j]);
      error = difference <= error || std::isnan(error) ? error : difference;
    }
    EXPECT_LE(error, tolerance * largest) << "result " << i << " of width " << c.key_width << ", " << c.queries
                                          << " queries, precision " << static_cast<int>(precision);
  }
}

}  // namespace primitiv::test
