// The initializers, against the moments of their distributions.
#include "primitiv/train/initializers.h"

#include <algorithm>
#include <cmath>

#include "primitiv/model/parameter.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace I = initializers;

static_assert(!std::is_move_constructible_v<I::Constant> && std::has_virtual_destructor_v<Initializer>);
static_assert(!std::is_convertible_v<float, I::Constant>);

Floats applied(const Initializer &initializer, const Shape &shape) {
  Tensor x = Device::get_default().new_tensor_by_constant(shape, -1);
  initializer.apply(x);
  EXPECT_EQ(x.shape(), shape);
  return x.to_vector();
}

/// The bounds are five standard errors or more.
void expect_moments(const Floats &values, double mean, double sd, double kurtosis) {
  const double count = values.size();
  double moments[5] = {};
  for (const float x : values) {
    for (const int k : {1, 2, 4}) moments[k] += std::pow((x - mean) / sd, k) / count;
  }
  EXPECT_NEAR(moments[1], 0, 5 / std::sqrt(count));
  EXPECT_NEAR(moments[2], 1, 7.5 / std::sqrt(count));
  EXPECT_NEAR(moments[4], kurtosis, 50 / std::sqrt(count));
}

void expect_normal(const Floats &values, double mean, double sd) { expect_moments(values, mean, sd, 3); }

void expect_uniform(const Floats &values, double lower, double upper) {
  expect_moments(values, (lower + upper) / 2, (upper - lower) / std::sqrt(12), 1.8);
  EXPECT_NEAR(std::ranges::min(values), lower, (upper - lower) / 1000);
  EXPECT_NEAR(std::ranges::max(values), upper, (upper - lower) / 1000);
}

PRIMITIV_TEST_ON_DEVICES(Initializers);

TEST_P(Initializers, FillExactValues) {
  EXPECT_EQ(applied(I::Constant(3), Shape({2}, 2)), Floats(4, 3));
  EXPECT_EQ(applied(I::Identity(), {2, 2}), Floats({1, 0, 0, 1}));
  EXPECT_EQ(applied(I::Identity(), {}), Floats({1}));
}

TEST_P(Initializers, DrawFromTheirDistributions) {
  const Shape matrix = {100, 400}, kernels = {5, 4, 25, 80};
  expect_uniform(applied(I::Uniform(-1, 3), matrix), -1, 3);
  expect_normal(applied(I::Normal(2, 0.5), matrix), 2, 0.5);
  expect_uniform(applied(I::XavierUniform(), matrix), -std::sqrt(6.0 / 500), std::sqrt(6.0 / 500));
  expect_uniform(applied(I::XavierUniform(2), matrix), -2 * std::sqrt(6.0 / 500), 2 * std::sqrt(6.0 / 500));
  expect_normal(applied(I::XavierNormal(3), matrix), 0, 3 * std::sqrt(2.0 / 500));
  expect_uniform(applied(I::XavierUniformConv2D(2), kernels), -2 * std::sqrt(6.0 / 2100), 2 * std::sqrt(6.0 / 2100));
  expect_normal(applied(I::XavierNormalConv2D(), kernels), 0, std::sqrt(2.0 / 2100));
}

TEST_P(Initializers, RefuseWhatTheyCannotFill) {
  EXPECT_THROW(applied(I::Uniform(1, 0), {2}), Error);
  EXPECT_THROW(applied(I::Normal(0, 0), {2}), Error);
  EXPECT_ERROR(applied(I::Identity(), {2, 3}), "square");
  EXPECT_ERROR(applied(I::Identity(), {2, 2, 2}), "square");
  EXPECT_ERROR(applied(I::XavierUniform(), {2, 2, 2}), "at most 2 dims");
  EXPECT_ERROR(applied(I::XavierNormal(), {2, 2, 2}), "at most 2 dims");
  EXPECT_ERROR(applied(I::XavierUniformConv2D(), {1, 1, 1, 1, 2}), "at most 4 dims");
  EXPECT_ERROR(applied(I::XavierNormalConv2D(), {1, 1, 1, 1, 2}), "at most 4 dims");
}

TEST_P(Initializers, KeepTheTensorsDevice) {
  Device &naive = shared_device("naive");
  EXPECT_EQ(&Parameter({2, 2}, I::Identity(), naive).device(), &naive);
  EXPECT_EQ(&Parameter({2, 2}, I::XavierNormal(), naive).device(), &naive);
}

TEST_P(Initializers, MayBeUserDefined) {
  struct Counting : Initializer {
    void apply(Tensor &x) const override { x.reset_by_vector(counting(x.shape().size())); }
  };
  EXPECT_EQ(Parameter({2, 2}, Counting()).value().to_vector(), Floats({1, 2, 3, 4}));
}

}  // namespace
}  // namespace primitiv::test
