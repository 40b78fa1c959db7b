// What a graph sees of an update that comes while it lives.
#include "test/support/api.h"
#include "test/support/emulation.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Updates);

TEST_P(Updates, BackwardUsesTheWeightsThatForwardUsed) {
  for (const bool reads : {false, true}) {
    Parameter critic({1, 2}, {2, 5}), maker({2}, {3, 1});
    optimizers::SGD sgd(1);
    sgd.add(critic);
    const Node score = F::matmul(F::parameter<Node>(critic), F::parameter<Node>(maker)), loss = score * score;
    loss.backward();
    sgd.update();
    if (reads) device().wait();
    maker.reset_gradient();
    loss.backward();
    EXPECT_TRUE(near(maker.gradient(), {2 * 11 * 2, 2 * 11 * 5}));
    EXPECT_TRUE(near(critic.value(), {2 - 22 * 3, 5 - 22}));
  }
}

TEST_P(Updates, EachUseOfOneParameterNodeKeepsWhatItRead) {
  Parameter w({}, {2}), x({}, {1});
  const Node weight = F::parameter<Node>(w), first = weight * F::parameter<Node>(x);
  graph().forward(first);
  w.value().reset(30);
  const Node second = weight * F::parameter<Node>(x);
  EXPECT_EQ(second.to_float(), 30);
  w.value().reset(500);
  (first + second).backward();
  EXPECT_EQ(x.gradient().to_float(), 32);
  EXPECT_EQ(w.gradient().to_float(), 2);
  EXPECT_EQ(weight.to_float(), 500);
}

// The warning comes once in a process, so this takes one of its own.
TEST(UpdatesDeathTest, WarnOnceOfWhatIsRecordedBeforeAndEvaluatedAfter) {
  SKIP_IF_EMULATED();
  const auto run = [] {
    devices::Naive device;
    Graph graph;
    const Graph::Scope scope(graph);
    Parameter w({}, {2}, device);
    optimizers::SGD sgd(1);
    sgd.add(w);
    const Node weight = F::parameter<Node>(w), twice = weight * 2, negated = -weight;
    weight.backward();
    sgd.update();
    std::cerr << "fresh " << (weight + 10).to_float() << "\n";
    for (const Node &late : {twice, negated}) std::cerr << std::to_string(static_cast<int>(late.to_float())) << "\n";
    std::_Exit(0);
  };
  ::testing::GTEST_FLAG(death_test_style) = "threadsafe";
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0),
              "^fresh 11\n[^\n]*multiply: it was recorded before an update[^\n]*\n2\n-1\n$");
}

}  // namespace
}  // namespace primitiv::test
