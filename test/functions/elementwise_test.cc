// Arithmetic, and the functions of one number that 0.4 has.
#include "test/support/tables.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Elementwise);

/// The example in which each of `x` gives `f` of it.
Example mapping(const Form &form, double (*f)(double), const Floats &x = {-3, -0.5, 0, 0.25, 1.5}) {
  Floats y;
  for (const float value : x) y.push_back(static_cast<float>(f(value)));
  const Shape shape({}, x.size());
  return {form, {{shape, x}}, {shape, y}};
}

#define MAPPING(call, formula, ...) \
  mapping(                          \
      FORM(call), [](double v) -> double { return formula; }, __VA_ARGS__)

TEST_P(Elementwise, MatchTheirFormulas) {
  const Floats any = {-3, -0.5, 0, 0.25, 1.5}, positive = {0.01f, 0.5, 1, 2, 70};
  expect_results({
      MAPPING(F::positive(+x[0]), v, any),
      MAPPING(F::negative(x[0]), -v, any),
      MAPPING(-x[0], -v, any),
      MAPPING(F::abs(x[0]), std::abs(v), any),
      MAPPING(F::sqrt(x[0]), std::sqrt(v), any),
      MAPPING(F::exp(x[0]), std::exp(v), any),
      MAPPING(F::log(x[0]), std::log(v), any),
      MAPPING(F::tanh(x[0]), std::tanh(v), any),
      MAPPING(F::sin(x[0]), std::sin(v), any),
      MAPPING(F::cos(x[0]), std::cos(v), any),
      MAPPING(F::tan(x[0]), std::tan(v), any),
      MAPPING(F::sigmoid(x[0]), 1 / (1 + std::exp(-v)), any),
      MAPPING(F::softplus(x[0]), std::log1p(std::exp(v)), any),
      MAPPING(F::relu(x[0]), v > 0 ? v : 0, any),
      MAPPING(F::lrelu(x[0]), v > 0 ? v : 0.01 * v, any),
      MAPPING(F::prelu(x[0], -2), v > 0 ? v : -2 * v, any),
      MAPPING(F::elu(x[0], 2), v > 0 ? v : 2 * std::expm1(v), any),
      MAPPING(F::selu(x[0]), 1.0507009873554805 * (v > 0 ? v : 1.6732632423543772 * std::expm1(v)), any),
      MAPPING(F::selu(x[0], 2, 3), 3 * (v > 0 ? v : 2 * std::expm1(v)), any),
      MAPPING(F::pown(x[0], 3), std::pow(v, 3), any),
      MAPPING(F::pown(x[0], -2), std::pow(v, -2), any),
      MAPPING(F::pown(x[0], 0), std::pow(v, 0), any),
      MAPPING(F::pown(x[0], 16777217), v, {-1, 0, 1}),
      MAPPING(F::pown(x[0], std::numeric_limits<std::int32_t>::min()), std::abs(v) == 1, {-1, 1, 2}),
      MAPPING(F::stop_gradient(x[0]), v, any),
      MAPPING(F::copy(x[0]), v, any),
      MAPPING(F::add(x[0], 2), v + 2, any),
      MAPPING(F::add(2, x[0]), v + 2, any),
      MAPPING(F::subtract(x[0], 2), v - 2, any),
      MAPPING(F::subtract(2, x[0]), 2 - v, any),
      MAPPING(F::multiply(x[0], 3), v * 3, any),
      MAPPING(F::multiply(3, x[0]), v * 3, any),
      MAPPING(F::divide(x[0], 3), v / 3, any),
      MAPPING(F::divide(3, x[0]), 3 / v, any),
      MAPPING(F::pow(x[0], 1.5), std::pow(v, 1.5), positive),
      MAPPING(F::pow(x[0], 2), std::pow(v, 2), any),
      MAPPING(F::pow(3, x[0]), std::pow(3, v), any),
      MAPPING((7 - (1 + x[0] + 2) / 4 - 3) * 5 + 6 * (2 / x[0]), (4 - (v + 3) / 4) * 5 + 12 / v, positive),
  });
}

TEST_P(Elementwise, BroadcastScalarsAndBatches) {
  const Array pair = {{2}, {6, 8}}, pairs = {Shape({2}, 2), {1, 2, 3, 4}};
  const Array scalar = {{}, {2}}, scalars = {Shape({}, 2), {2, 4}};
  const Shape both({2}, 2);
  expect_results({
      {FORM(F::add(x[0], x[1])), {pair, pairs}, {both, {7, 10, 9, 12}}, {2, 2}},
      {FORM(x[0] + x[1]), {scalar, pairs}, {both, {3, 4, 5, 6}}, {4}},
      {FORM(F::subtract(x[0], x[1])), {pairs, pair}, {both, {-5, -6, -3, -4}}},
      {FORM(x[0] - x[1]), {scalars, pair}, {both, {-4, -6, -2, -4}}, {2, 2}},
      {FORM(F::multiply(x[0], x[1])), {pairs, pairs}, {both, {1, 4, 9, 16}}},
      {FORM(x[0] * x[1]), {pair, scalars}, {both, {12, 16, 24, 32}}, {6, 6}},
      {FORM(F::divide(x[0], x[1])), {pairs, scalars}, {both, {0.5, 1, 0.75, 1}}},
      {FORM(x[0] / x[1]), {scalar, scalars}, {Shape({}, 2), {1, 0.5}}},
      {FORM(F::pow(x[0], x[1])), {scalars, pairs}, {both, {2, 4, 64, 256}}},
      {FORM(x[0] * x[1]), {{{1, 2}, {1, 10}}, {{2, 2}, {1, 2, 3, 4}}}, {{2, 2}, {1, 2, 30, 40}}, {3, 7}},
      {FORM(F::where(x[0], x[1], x[2])), {{{2, 2}, {0, 1, 1, 0}}, pair, {{1, 2}, {1, 2}}}, {{2, 2}, {1, 8, 6, 2}}},
  });
  for (const Form &form :
       {FORM(x[0] + x[1]), FORM(x[0] - x[1]), FORM(x[0] * x[1]), FORM(x[0] / x[1]), FORM(F::pow(x[0], x[1]))}) {
    expect_errors({{form, {{2}, {3}}},
                   {form, {{2, 3}, {3}}},
                   {form, {{1, 3}, {3}}},
                   {form, {Shape({2}, 2), Shape({2}, 3)}},
                   {form, {Shape({}, 2), Shape({2}, 3)}}});
  }
}

TEST_P(Elementwise, HaveTheStatedGradientsAtZero) {
  const Array zero = {{}, {0}};
  expect_results({
      {FORM(F::abs(x[0])), {zero}, zero, {0}},
      {FORM(F::relu(x[0])), {zero}, zero, {0}},
      {FORM(F::lrelu(x[0])), {zero}, zero, {0.01f}},
      {FORM(F::prelu(x[0], 3)), {zero}, zero, {3}},
      {FORM(F::elu(x[0], 3)), {zero}, zero, {3}},
      {FORM(F::pown(x[0], 2)), {zero}, zero, {0}},
      {FORM(F::pown(x[0], 1)), {zero}, zero, {1}},
      {FORM(F::pown(x[0], 0)), {zero}, {{}, {1}}, {0}},
      {FORM(F::pow(x[0], 2)), {zero}, zero, {0}},
      {FORM(F::pow(x[0], 0)), {zero}, {{}, {1}}, {0}},
      {FORM(F::pow(x[0], x[1])), {zero, {{}, {1}}}, zero, {1}},
      {FORM(F::pow(x[1], x[0])), {{{}, {2}}, zero}, zero, {0}},
      {FORM(F::pow(0, x[0])), {{{}, {2}}}, zero, {0}},
      {FORM(F::sqrt(x[0])), {zero}, zero, {INF}},
      {FORM(F::stop_gradient(F::sqrt(x[0])) + x[0]), {zero}, zero, {1}},
  });
}

TEST_P(Elementwise, CopeWithExtremes) {
  const Array far = {{4}, {-INF, -100, 100, INF}}, nan = {{2}, {1, NOT_A_NUMBER}};
  expect_results({
      {FORM(F::tanh(x[0])), {far}, {{4}, {-1, -1, 1, 1}}, {0, 0, 0, 0}},
      {FORM(F::sigmoid(x[0])), {far}, {{4}, {0, 0, 1, 1}}, {0, 0, 0, 0}},
      {FORM(F::softplus(x[0])), {far}, {{4}, {0, 0, 100, INF}}, {0, 0, 1, 1}},
      {FORM(F::relu(x[0])), {far}, {{4}, {0, 0, 100, INF}}, {0, 0, 1, 1}},
      {FORM(F::prelu(x[0], 0)), {far}, {{4}, {0, 0, 100, INF}}},
      {FORM(F::elu(x[0], 1)), {far}, {{4}, {-1, -1, 100, INF}}, {0, 0, 1, 1}},
      {FORM(F::relu(x[0])), {nan}, nan},
      {FORM(F::lrelu(x[0])), {nan}, nan},
      {FORM(F::elu(x[0], 1)), {nan}, nan},
      {FORM(F::tanh(x[0])), {nan}, {{2}, {std::tanh(1.f), NOT_A_NUMBER}}},
  });
  const Tensor small = tensor({}, {-50});
  EXPECT_NEAR(F::sigmoid(small).to_float() / std::exp(-50.0), 1, 1e-5);
  EXPECT_NEAR(F::softplus(small).to_float() / std::exp(-50.0), 1, 1e-5);
}

TEST_P(Elementwise, TreatTheStartAndEndOfALongArrayAlike) {
  const auto ends = [](Tensor (*f)(const Tensor &), float x) {
    Floats values(1003, 1);
    values.front() = values.back() = x;
    const Floats y = f(tensor({1003}, values)).to_vector();
    return Floats{y.front(), y.back()};
  };
  EXPECT_EQ(ends(F::exp<Tensor>, -INF), (Floats{0, 0}));
  EXPECT_EQ(ends(F::sqrt<Tensor>, INF), (Floats{INF, INF}));
  for (const float y : ends(F::sqrt<Tensor>, 1e-40f)) EXPECT_NEAR(y, 1e-20, 1e-24);
}

std::vector<Trial> trials(const Shape &shape) {
  const Shape shared = shape.resize_batch(1), scalars({}, shape.batch());
  return {
      {FORM(-F::abs(+x[0])), {shape}},
      {FORM(F::sqrt(x[0])), {shape}, 0.1},
      {FORM(F::exp(x[0])), {shape}},
      {FORM(F::log(x[0])), {shape}, 0.1},
      {FORM(F::tanh(x[0])), {shape}},
      {FORM(F::sin(x[0])), {shape}},
      {FORM(F::cos(x[0])), {shape}},
      {FORM(F::tan(x[0])), {shape}, -1, 1},
      {FORM(F::sigmoid(x[0])), {shape}},
      {FORM(F::softplus(x[0])), {shape}},
      {FORM(F::relu(x[0]) + F::lrelu(x[0]) + F::prelu(x[0], -2)), {shape}},
      {FORM(F::elu(x[0], 2) + F::selu(x[0])), {shape}},
      {FORM(F::pown(x[0], 3) + F::pown(x[0], -2)), {shape}, -2, -0.5},
      {FORM(F::stop_gradient(x[0]) * F::copy(x[0])), {shape}},
      {FORM(F::dropout(x[0], 0.3, true)), {shape}},
      {FORM((2 - (1 + x[0] + 3) * 5) / 7 - 1), {shape}},
      {FORM(3 * (2 / x[0])), {shape}, 0.5},
      {FORM(F::pow(x[0], 1.5) + F::pow(3, x[0])), {shape}, 0.5},
      {FORM((x[0] + x[1]) * (x[0] - x[1]) / x[1]), {shape, shape}, 0.5},
      {FORM((x[0] + x[1]) * (x[0] - x[1]) / x[1]), {shape, shared}, 0.5},
      {FORM((x[0] + x[1]) * (x[0] - x[1]) / x[1]), {shared, scalars}, 0.5},
      {FORM(x[0] * x[1] + x[0] / x[1]), {{}, shape}, 0.5},
      {FORM(F::pow(x[0], x[1])), {shape, shared}, 0.5},
      {FORM(F::pow(x[0], x[1])), {scalars, shape}, 0.5},
  };
}

TEST_P(Elementwise, HaveRightGradients) { expect_right_gradients(trials(Shape({3, 2}, 3))); }
TEST_P(Elementwise, AgreeWithNaive) { expect_agreement_with_naive(trials(Shape({257, 33}, 5))); }

}  // namespace
}  // namespace primitiv::test
