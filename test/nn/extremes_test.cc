// Numbers that are far from 0, infinite or NaN, where they must not show in a result.
#include "test/support/api.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Extremes);

/// The normalisations of `x`: as one row, as a channel along the batch, and as a channel with rows of `width`.
Tensors normalizations(const Floats &x, u32 width, float eps) {
  const auto size = static_cast<u32>(x.size());
  const Tensor one = F::ones<Tensor>({}), zero = F::zeros<Tensor>({});
  return {F::layer_norm(tensor({size}, x), F::ones<Tensor>({size}), Tensor(), eps),
          F::batch_norm(tensor(Shape({}, size), x), one, zero, 0, eps),
          F::batch_norm(tensor(Shape({width}, size / width), x), one, zero, 1, eps)};
}

TEST_P(Extremes, EqualNumbersNormaliseToZero) {
  for (const u32 width : {3, 41, 1000}) {
    for (const float k : {0.9f, 987.6f, -3.3e9f}) {
      const Floats x(std::size_t{7} * width, k), zeros(x.size(), 0);
      for (const Tensor &y : normalizations(x, width, 1e-12f)) EXPECT_EQ(y.to_vector(), zeros) << width << ", " << k;
      if (k < 0) continue;
      EXPECT_TRUE(near(F::batch::normalize(tensor(Shape({}, 7 * width), x)), zeros)) << width << ", " << k;
    }
  }
}

TEST_P(Extremes, NumbersFarFromZeroNormaliseAsInDouble) {
  const Floats x = random_floats(768, 1, 1000.29f, 1000.31f);
  const double mean = std::accumulate(x.begin(), x.end(), 0.0) / 768;
  double variance = 0;
  for (const float v : x) variance += (v - mean) * (v - mean) / 768;
  Floats expected;
  for (const float v : x) expected.push_back(static_cast<float>((v - mean) / std::sqrt(variance + 1e-5)));
  // The mean is a float, so it may be off by 2^-15, which is 0.005 deviations.
  for (const Tensor &y : normalizations(x, 48, 1e-5f)) EXPECT_TRUE(near(y, expected, 0.01));
}

TEST_P(Extremes, ARowThatTheLossIgnoresGetsNoGradient) {
  for (const float k : {-INF, INF, NOT_A_NUMBER}) {
    const auto ignoring = [](const Node &x) { return F::sequence_cross_entropy(x, {1, 9}, 9); };
    EXPECT_TRUE(near(gradient_of(ignoring, {2, 2}, {0, 0, k, k}), {0.5, -0.5, 0, 0}));

    const auto of_first_row = [k](const std::function<Node(const Node &)> &f) {
      return gradient_of([&](const Node &x) { return F::slice(F::slice(f(x), 1, 0, 1), 0, 0, 1); }, {2, 2},
                         {0, 0, k, k});
    };
    const Node targets = node({2, 2}, {1, 0, 0, 1});
    EXPECT_TRUE(near(of_first_row([](const Node &x) { return F::softmax(x, 0); }), {0.25, -0.25, 0, 0}));
    EXPECT_TRUE(near(of_first_row([](const Node &x) { return F::log_softmax(x, 0); }), {0.5, -0.5, 0, 0}));
    EXPECT_TRUE(near(of_first_row([](const Node &x) { return F::logsumexp(x, 0); }), {0.5, 0.5, 0, 0}));
    EXPECT_TRUE(
        near(of_first_row([&](const Node &x) { return F::softmax_cross_entropy(x, targets, 0); }), {-0.5, 0.5, 0, 0}));
  }
}

TEST_P(Extremes, WhatDropoutDropsIsZero) {
  for (const float rate : {0.999999f, 1.0f}) {
    EXPECT_TRUE(near(F::dropout(tensor({3}, {INF, -INF, NOT_A_NUMBER}), rate, true), {0, 0, 0}));
    const auto steep = [rate](const Node &x) { return F::sqrt(F::dropout(x, rate, true)); };
    EXPECT_TRUE(near(gradient_of(steep, {2}, {1, 2}), {0, 0}));
  }
}

TEST_P(Extremes, PaddingReachesNeitherAttentionNorItsGradients) {
  // Two samples with two heads, whose last position or two are padding: as keys, and with `both` as queries too.
  const auto outcome = [](float padding, bool both) {
    const auto padded = [&](u32 seed, float with) {
      Floats x = random_floats(32, seed);
      std::fill_n(&x[12], 4, with);
      std::fill_n(&x[24], 8, with);
      return x;
    };
    const Shape shape({4, 4}, 2);
    Variable q(shape, padded(1, both ? padding : 1)), k(shape, padded(2, padding)), v(shape, padded(3, padding));
    const Node keys = node(Shape({4}, 2), {1, 1, 1, 0, 1, 1, 0, 0});
    const Node y = F::attention(q(), k(), v(), {.heads = 2}, both ? F::matmul(keys, F::transpose(keys)) : keys);
    F::sin(y).backward();
    return std::vector{y.to_vector(), q.gradient(), k.gradient(), v.gradient()};
  };
  for (const bool both : {false, true}) {
    for (const float padding : {NOT_A_NUMBER, INF}) EXPECT_EQ(outcome(padding, both), outcome(0.5, both));
  }
}

TEST_P(Extremes, LayersRefuseSettingsOutOfRange) {
  for (const float bad : {-1.f, INF, NOT_A_NUMBER}) {
    EXPECT_ERROR(nn::LayerNorm(3, true, bad), "LayerNorm: eps");
    EXPECT_ERROR(nn::BatchNorm(3, {.eps = bad}), "BatchNorm: eps");
    EXPECT_ERROR(nn::BatchNorm(3, {.momentum = bad}), "momentum");
    EXPECT_ERROR(nn::GRU(3, 3, {.dropout = bad}), "rate");
    EXPECT_ERROR(nn::TransformerBlock(4, 2, {.dropout = bad}), "rate");
    EXPECT_ERROR(Parameter({2}, initializers::Normal(0, bad)), "sd");
    EXPECT_ERROR(Parameter({2}, initializers::Uniform(0, bad)), "random::uniform");
  }
  EXPECT_ERROR(nn::BatchNorm(3, {.dim = 8}), "BatchNorm: dim");
  EXPECT_ERROR(nn::TransformerBlock(4, 2, {.activation = static_cast<nn::Activation>(7)}), "activation");
  const Tensor x = F::ones<Tensor>({2, 2});
  EXPECT_ERROR(F::attention(x, x, x, {.scale = NOT_A_NUMBER}), "scale");
}

}  // namespace
}  // namespace primitiv::test
