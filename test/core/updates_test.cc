// An operation reads a parameter as it is when the operation is recorded, however the parameter changes later.
#include "test/support/api.h"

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

TEST_P(Updates, NodesThatAreEvaluatedLateReadWhatWasThereWhenTheyWereMade) {
  const TemporaryFolder folder;
  Parameter(Shape(), Floats{4}).save(folder / "four");
  Parameter w({}, {1});
  optimizers::SGD sgd(1);
  sgd.add(w);
  const Node weight = F::parameter<Node>(w);
  const std::vector<std::function<void()>> changes{[&] { w.value().reset(2); }, [&] { w.value() *= 1.5f; },
                                                   [&] { w.load(folder / "four"); }, [&] { w.init({}, Floats{5}); },
                                                   [&] {
                                                     w.gradient().reset(-1);
                                                     sgd.update();
                                                   }};
  Nodes squares{weight * weight};
  for (const auto &change : changes) {
    change();
    squares.push_back(weight * F::parameter<Node>(w));
  }
  w.value().reset(100);
  w.reset_gradient();
  const Node all = F::concat(squares, 0);
  EXPECT_TRUE(near(all, {1, 4, 9, 16, 25, 36}));
  all.backward();
  EXPECT_TRUE(near(w.gradient(), {2 * (1 + 2 + 3 + 4 + 5 + 6)}));
}

TEST_P(Updates, BatchedOperationsKeepTheVersionsOfAWeightApart) {
  Parameter w({2, 2}, Floats(4)), b({2}, Floats(2));
  Nodes results;
  Floats expected;
  Node sum = F::zeros<Node>({2});
  for (const float version : {1.f, 2.f, 3.f}) {
    w.value().reset(version);
    b.value().reset(10 * version);
    for (const float x : counting(40)) {
      results.push_back(F::matmul(F::parameter<Node>(w), node({2}, {x, 1})) + F::parameter<Node>(b));
      expected.insert(expected.end(), 2, version * (x + 1) + 10 * version);
      sum = sum + F::parameter<Node>(b);
    }
  }
  w.value().reset(0);
  b.value().reset(0);
  results.push_back(sum);
  expected.insert(expected.end(), 2, 40 * (10 + 20 + 30));
  EXPECT_TRUE(near(F::concat(results, 0), expected));
}

TEST_P(Updates, GradientsOfAnyOrderUseTheWeightsOfTheForwardPass) {
  for (const bool recomputes : {false, true}) {
    Parameter w({}, {2}), b({}, {1});
    const Node x = node({}, {3});
    const auto cube = [&](const Node &v) { return F::pown(v * F::parameter<Node>(w) + F::parameter<Node>(b), 3); };
    const Node y = recomputes ? F::recompute(cube, x) : cube(x);
    EXPECT_TRUE(near(y, {343}));
    w.value().reset(-5);
    b.value().reset(8);
    const Node slope = F::grad(y, x);
    w.value().reset(9);
    EXPECT_TRUE(near(slope, {3 * 49 * 2}));
    EXPECT_TRUE(near(F::grad(slope, x), {6 * 7 * 4}));
    slope.backward();
    EXPECT_TRUE(near(w.gradient(), {6 * 7 * 3 * 2 + 3 * 49}));
  }
}

TEST_P(Updates, ATeacherThatIsRecordedInAnAveragesScopeUsesTheAverage) {
  nn::Linear layer(1, 1, false);
  layer.weight.value().reset(1);
  nn::MovingAverage average(layer, 1);
  layer.weight.value().reset(5);
  const Node x = node({}, {2});
  Node teacher;
  {
    const nn::MovingAverage::Scope scope(average);
    teacher = F::stop_gradient(layer(x));
  }
  EXPECT_TRUE(near(layer(x) - teacher, {10 - 2}));
}

}  // namespace
}  // namespace primitiv::test
