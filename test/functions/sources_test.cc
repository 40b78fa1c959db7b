// Inputs, constants, random numbers and dropout.
#include <algorithm>

#include "test/support/tables.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Sources);

namespace R = F::random;

TEST_P(Sources, GiveTheirValues) {
  expect_results({
      {FORM(F::input<Var>(Shape({2}, 2), {1, 2, 3, 4})), {}, {Shape({2}, 2), {1, 2, 3, 4}}},
      {FORM(F::constant<Var>(Shape({2}, 2), 7)), {}, {Shape({2}, 2), {7, 7, 7, 7}}},
      {FORM(F::zeros<Var>({3})), {}, {{3}, {0, 0, 0}}},
      {FORM(F::ones<Var>({1, 2})), {}, {{1, 2}, {1, 1}}},
      {FORM(F::identity<Var>(3)), {}, {{3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1}}},
      {FORM(F::identity<Var>(1)), {}, {{}, {1}}},
      {FORM(R::uniform<Var>({3}, 2, 2)), {}, {{3}, {2, 2, 2}}},
      {FORM(R::bernoulli<Var>({1000}, 0)), {}, {{1000}, Floats(1000, 0)}},
      {FORM(R::bernoulli<Var>({1000}, 1)), {}, {{1000}, Floats(1000, 1)}},
  });
}

TEST_P(Sources, RefuseBadArguments) {
  expect_errors({{FORM(F::input<Var>({2}, {1, 2, 3})), {}},
                 {FORM(F::input<Var>(Shape({2}, 2), {1, 2})), {}},
                 {FORM(F::identity<Var>(0)), {}},
                 {FORM(F::identity<Var>(65536)), {}},
                 {FORM(R::bernoulli<Var>({}, -0.1)), {}},
                 {FORM(R::bernoulli<Var>({}, 1.1)), {}},
                 {FORM(R::bernoulli<Var>({}, NOT_A_NUMBER)), {}},
                 {FORM(R::uniform<Var>({}, 1, 0)), {}},
                 {FORM(R::normal<Var>({}, 0, 0)), {}},
                 {FORM(R::log_normal<Var>({}, 0, -1)), {}},
                 {FORM(F::dropout(x[0], 1.5, true)), {{2}}},
                 {FORM(F::dropout(x[0], -0.5, true)), {{2}}}});
  Parameter invalid;
  EXPECT_THROW(F::parameter<Node>(invalid), Error);
  EXPECT_THROW(F::parameter<Tensor>(invalid), Error);
}

/// Every source, given `device` (a reference, a pointer or nothing).
template <typename Var, typename... Where>
std::vector<Var> all_sources(Where &&...device) {
  return {F::input<Var>({}, {1}, device...),
          F::constant<Var>({}, 1, device...),
          F::zeros<Var>({}, device...),
          F::ones<Var>({}, device...),
          F::identity<Var>(2, device...),
          R::bernoulli<Var>({}, 0.5, device...),
          R::uniform<Var>({}, 0, 1, device...),
          R::normal<Var>({}, 0, 1, device...),
          R::log_normal<Var>({}, 0, 1, device...),
          R::gumbel<Var>({}, 0, 1, device...)};
}

template <typename Var>
void expect_sources_on_chosen_device(Device &other) {
  for (const Var &x : all_sources<Var>()) EXPECT_EQ(&x.device(), &Device::get_default());
  for (const Var &x : all_sources<Var>(nullptr)) EXPECT_EQ(&x.device(), &Device::get_default());
  for (const Var &x : all_sources<Var>(other)) EXPECT_EQ(&x.device(), &other);
  for (const Var &x : all_sources<Var>(&other)) EXPECT_EQ(&x.device(), &other);
  Parameter p({2}, {1, 2}, other);
  EXPECT_EQ(&F::parameter<Var>(p).device(), &other);
  EXPECT_TRUE(holds(F::parameter<Var>(p), {2}, {1, 2}));
  Graph::get_default().clear();
}

TEST_P(Sources, TakeADevice) {
  devices::Naive other;
  expect_sources_on_chosen_device<Node>(other);
  expect_sources_on_chosen_device<Tensor>(other);
}

TEST_P(Sources, HaveNonTemplateForms) {
  devices::Naive other;
  Graph second;
  for (const bool chosen : {false, true}) {
    Device *d = chosen ? &other : nullptr;
    Graph *g = chosen ? &second : nullptr;
    Device &target = Device::get_reference_or_default(d);
    Parameter p({}, {3}, d);
    target.set_seed(1);
    const Tensors tensors = {F::input_tensor({}, {1}, d),     F::parameter_tensor(p),
                             F::constant_tensor({}, 2, d),    F::zeros_tensor({}, d),
                             F::ones_tensor({}, d),           F::identity_tensor(2, d),
                             R::bernoulli_tensor({}, 0.5, d), R::uniform_tensor({}, 0, 1, d),
                             R::normal_tensor({}, 0, 1, d),   R::log_normal_tensor({}, 0, 1, d),
                             R::gumbel_tensor({}, 0, 1, d)};
    target.set_seed(1);
    const Nodes nodes = {F::input_node({}, {1}, d, g),     F::parameter_node(p, g),
                         F::constant_node({}, 2, d, g),    F::zeros_node({}, d, g),
                         F::ones_node({}, d, g),           F::identity_node(2, d, g),
                         R::bernoulli_node({}, 0.5, d, g), R::uniform_node({}, 0, 1, d, g),
                         R::normal_node({}, 0, 1, d, g),   R::log_normal_node({}, 0, 1, d, g),
                         R::gumbel_node({}, 0, 1, d, g)};
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      EXPECT_EQ(&nodes[i].graph(), &Graph::get_reference_or_default(g)) << i;
      EXPECT_EQ(&nodes[i].device(), &target) << i;
      EXPECT_EQ(&tensors[i].device(), &target) << i;
      EXPECT_TRUE(holds(nodes[i], tensors[i].shape(), tensors[i].to_vector())) << i;
    }
    Graph::get_reference_or_default(g).clear();
  }
}

/// The Kolmogorov-Smirnov statistic, which for a right sample exceeds 1.95 once in a thousand times.
double distance(Floats sample, double (*cdf)(double)) {
  std::sort(sample.begin(), sample.end());
  const auto count = static_cast<double>(sample.size());
  double largest = 0, rank = 0;
  for (const float x : sample) largest = std::max(largest, std::abs(cdf(x) - (rank++ + 0.5) / count));
  return largest * std::sqrt(count);
}

double gaussian(double z) { return std::erfc(-z / std::sqrt(2.0)) / 2; }

TEST_P(Sources, FollowTheirDistributions) {
  const Shape shape({10001}, 3);
  const Floats uniform = R::uniform<Tensor>(shape, -1, 3).to_vector();
  EXPECT_LT(distance(uniform, [](double x) { return (x + 1) / 4; }), 1.95);
  EXPECT_LT(distance(R::normal<Node>(shape, 1, 3).to_vector(), [](double x) { return gaussian((x - 1) / 3); }), 1.95);
  EXPECT_LT(distance(R::log_normal<Node>(shape, 1, 0.5).to_vector(),
                     [](double x) { return gaussian((std::log(x) - 1) / 0.5); }),
            1.95);
  EXPECT_LT(
      distance(R::gumbel<Node>(shape, 1, 2).to_vector(), [](double x) { return std::exp(-std::exp((1 - x) / 2)); }),
      1.95);
  const Floats coins = R::bernoulli<Tensor>(shape, 0.3).to_vector();
  const auto heads = std::count(coins.begin(), coins.end(), 1);
  EXPECT_EQ(heads + std::count(coins.begin(), coins.end(), 0), shape.size());
  EXPECT_NEAR(heads, 0.3 * shape.size(), 3.3 * std::sqrt(0.3 * 0.7 * shape.size()));
}

TEST_P(Sources, NeverDrawTheLowerBound) {
  const float upper = std::nextafter(1.f, 2.f);
  EXPECT_EQ(R::uniform<Tensor>({1000}, 1, upper).to_vector(), Floats(1000, upper));
}

TEST_P(Sources, FillOddCountsOfNormalSamples) {
  std::unordered_set<float> seen;
  for (const u32 count : {1, 3, 1, 3}) {
    for (const float x : R::normal<Tensor>({count}, 100, 1).to_vector()) {
      EXPECT_NEAR(x, 100, 6);
      EXPECT_TRUE(seen.insert(x).second);
    }
  }
}

TEST_P(Sources, DropOutWithOneMaskForValueAndGradient) {
  const Shape shape({500}, 2);
  const Floats scaled_mask = (R::bernoulli<Tensor>(shape, 0.75) / 0.75).to_vector();
  device().set_seed(1);
  EXPECT_TRUE(holds(F::dropout(F::ones<Tensor>(shape), 0.25, true), shape, scaled_mask));
  device().set_seed(1);
  Variable x(shape, Floats(1000, 1));
  const Node y = F::dropout(x(), 0.25, true);
  EXPECT_TRUE(holds(y, shape, scaled_mask));
  y.backward();
  EXPECT_TRUE(near(x.gradient(), scaled_mask));
  expect_results({{FORM(F::dropout(x[0], 0.5, false)), {{{2}, {1, 2}}}, {{2}, {1, 2}}, {1, 1}},
                  {FORM(F::dropout(x[0], 0, true)), {{{2}, {1, 2}}}, {{2}, {1, 2}}, {1, 1}},
                  {FORM(F::dropout(x[0], 1, true)), {{{2}, {1, 2}}}, {{2}, {0, 0}}, {0, 0}}});

  devices::Naive other;
  EXPECT_EQ(&F::dropout(F::ones<Tensor>({2}, other), 0.5, true).device(), &other);
}

}  // namespace
}  // namespace primitiv::test
