// The product over groups of columns whose sizes are data on the device.
#include "primitiv/train/gradient_check.h"
#include "test/support/grouped_cases.h"

namespace primitiv::test {
namespace {

namespace F = functions;

PRIMITIV_TEST_ON_DEVICES(GroupedProduct);

TEST_P(GroupedProduct, AgreesWithItsDefinition) {
  expect_exact_grouped_product(device(), 19, 7, {0, 5, 0, 301, 1, 96, 0});
  expect_exact_grouped_product(device(), 70, 300, {2, 1}, true);
  expect_exact_grouped_product(device(), 1, 1, {3});
}

TEST_P(GroupedProduct, KeepsAnInfinityWithinItsGroup) {
  expect_exact_grouped_product(device(), 19, 7, {9, 3, 11}, false, 1);
}

TEST_P(GroupedProduct, NeedsNoNewPlanForNewSizes) {
  const Tensor w = F::input<Tensor>({1, 1, 3}, {1, 10, 100}), x = F::input<Tensor>({1, 4}, {1, 2, 3, 4});
  EXPECT_TRUE(near(F::grouped_matmul(w, x, F::input<Tensor>({3}, {1, 1, 2})), {1, 20, 300, 400}));
  EXPECT_TRUE(near(F::grouped_matmul(w, x, F::input<Tensor>({3}, {0, 4, 0})), {10, 20, 30, 40}));
  const std::uint64_t plans = device().statistics().plan_misses;
  EXPECT_TRUE(near(F::grouped_matmul(w, x, F::input<Tensor>({3}, {3, 0, 1})), {1, 2, 3, 400}));
  EXPECT_EQ(device().statistics().plan_misses, plans);
  EXPECT_TRUE(near(F::grouped_matmul(w, x, F::input_ids<Tensor>({3}, {0, 1, 3})), {10, 200, 300, 400}));
}

TEST_P(GroupedProduct, ReportsBadSizesAtTheNextRead) {
  const Tensor w = F::ones<Tensor>({2, 2, 3}), x = F::ones<Tensor>({2, 4});
  const auto read = [&](const Floats &sizes) {
    return F::grouped_matmul(w, x, F::input<Tensor>({3}, sizes)).to_vector();
  };
  EXPECT_ERROR(read({1, 1, 1}), "grouped_matmul: the sizes must add up to the number of columns, 4, got 3");
  EXPECT_ERROR(read({1e9, 1, 1}), "add up");
  EXPECT_ERROR(read({std::numeric_limits<float>::infinity(), 1, 1}), "add up");
  EXPECT_ERROR(read({5, -1, 0}), "whole numbers of at least 0, got -1");
  EXPECT_ERROR(read({1.5, 1.5, 1}), "whole numbers");
  EXPECT_ERROR(read({std::numeric_limits<float>::quiet_NaN(), 2, 2}), "whole numbers");
  EXPECT_TRUE(near(read({2, 0, 2}), Floats(8, 2)));
}

TEST(GroupedProductOnNaive, RefusesBadShapes) {
  Device::set_default(shared_device("naive"));
  const auto call = [](const Shape &w, const Shape &x, const Shape &sizes) {
    F::grouped_matmul(F::ones<Tensor>(w), F::ones<Tensor>(x), F::ones<Tensor>(sizes));
  };
  EXPECT_ERROR(call({2, 3, 4}, {2, 4}, {4}), "grouped_matmul: needs");
  EXPECT_ERROR(call({2, 3, 4}, {3, 4}, {3}), "grouped_matmul: needs");
  EXPECT_ERROR(call({2, 3, 4}, Shape({3, 4}, 2), {4}), "without a batch");
  EXPECT_ERROR(call({2, 3, 4, 2}, {3, 4}, {4}), "grouped_matmul: needs");
  EXPECT_ERROR(call({1, 1, 4097}, {1, 4097}, {4097}), "at most 4096 groups");
}

TEST(GroupedProductOnNaive, HasRightSecondDerivatives) {
  Device::set_default(shared_device("naive"));
  Graph graph;
  const Graph::Scope scope(graph);
  const std::vector<Tensor> inputs{F::input<Tensor>({3, 2, 3}, random_floats(18, 1)),
                                   F::input<Tensor>({2, 5}, random_floats(10, 2))};
  const auto loss = [](const std::vector<Node> &x) {
    return F::sin(F::grouped_matmul(x[0], x[1], F::input<Node>({3}, {2, 0, 3})));
  };
  const GradientReport report = check_gradients(loss, inputs, {.second_order = true});
  EXPECT_TRUE(report.ok() && report.second_order) << report;
}

}  // namespace
}  // namespace primitiv::test
