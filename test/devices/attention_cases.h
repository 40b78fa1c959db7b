// Calls of attention that reach every edge of its kernels, to be compared with Naive's composed form.
#pragma once

#include <deque>

#include "primitiv/primitiv.h"
#include "test/support/support.h"

namespace primitiv::test {

struct AttentionCase {
  std::uint32_t key_width, value_width, queries, keys, batch;
  functions::AttentionOptions options;
  Shape mask = {}, bias = {};  ///< None if a scalar.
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
      {64, 64, 197, 197, 2, {.heads = 3}},
      {16, 16, 1, 700, 1, {.heads = 2, .causal = true}},
      {64, 64, 300, 300, 1, {.heads = 2, .causal = true}},
      {128, 128, 259, 391, 1, {.heads = 2, .causal = true, .kv_heads = 1}},
      {5, 3, 301, 45, 2, {.heads = 2, .scale = -0.5f}, {45, 301}},
      {80, 40, 290, 290, 1, {.heads = 2, .dropout = 0.1f, .window = 33}, {}, {290, 1, 2}},
      {256, 136, 65, 130, 1, {.heads = 1, .causal = true}},
  };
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
  const Node mask = c.mask == Shape() ? Node() : F::greater(input(c.mask), -0.5f);
  const Node y = F::attention(q, k, v, c.options, mask, c.bias == Shape() ? Node() : variable(c.bias, 1));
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
