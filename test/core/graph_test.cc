// Nodes and graphs: handles, when values are computed, backward passes and the dump.
#include "test/support/api.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Graphs);

static_assert(std::is_default_constructible_v<Graph> && !std::is_move_constructible_v<Graph>);

std::size_t occurrences(const std::string &text, const std::string &part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

void expect_invalid(const Node &x, Graph &graph) {
  EXPECT_FALSE(x.valid());
  EXPECT_THROW(x.graph(), Error);
  EXPECT_THROW(x.operator_id(), Error);
  EXPECT_THROW(x.value_id(), Error);
  EXPECT_THROW(x.shape(), Error);
  EXPECT_THROW(x.device(), Error);
  EXPECT_THROW(x.to_float(), Error);
  EXPECT_THROW(x.to_vector(), Error);
  EXPECT_THROW(x.argmax(0), Error);
  EXPECT_THROW(x.argmin(0), Error);
  EXPECT_THROW(x.backward(), Error);
  EXPECT_THROW(graph.forward(x), Error);
  EXPECT_THROW(graph.backward(x), Error);
  EXPECT_THROW(graph.get_shape(x), Error);
  EXPECT_THROW(graph.get_device(x), Error);
  EXPECT_THROW(F::exp(x), Error);
  EXPECT_THROW(F::stop_gradient(x), Error);
}

TEST(DefaultGraph, IsUnsetByItsOwnDestructionAlone) {
  Graph other;
  {
    Graph chosen;
    Graph::set_default(chosen);
    { const Graph passing; }
    EXPECT_EQ(&Graph::get_default(), &chosen);
    EXPECT_EQ(&Graph::get_reference_or_default(nullptr), &chosen);
    EXPECT_EQ(&Graph::get_reference_or_default(&other), &other);
  }
  EXPECT_THROW(Graph::get_default(), Error);
  EXPECT_THROW(F::zeros<Node>({2}, shared_device("naive")), Error);
}

TEST_P(Graphs, RefuseInvalidNodes) {
  expect_invalid(Node(), graph());
  Node moved = node({}, {1}), assigned = moved;
  Node taker = std::move(moved);
  taker = std::move(assigned);
  expect_invalid(moved, graph());     // NOLINT(bugprone-use-after-move)
  expect_invalid(assigned, graph());  // NOLINT(bugprone-use-after-move)
  EXPECT_EQ(taker.to_float(), 1);
}

TEST_P(Graphs, InvalidateNodesWhenClearedOrDestroyed) {
  Node old = node({}, {1});
  graph().clear();
  EXPECT_EQ(graph().num_operators(), 0U);
  const Node newer = node({}, {2});
  expect_invalid(old, graph());
  EXPECT_THROW(newer + old, Error);
  old = Node();
  EXPECT_EQ(newer.to_float(), 2);
  {
    Graph passing;
    old = F::ones_node({}, nullptr, &passing);
  }
  expect_invalid(old, graph());
  Graph successor;
  const Node in_its_place = F::ones_node({}, nullptr, &successor);
  expect_invalid(old, successor);
  old = Node();
  EXPECT_EQ(in_its_place.to_float(), 1);
}

TEST_P(Graphs, NumberTheirOperators) {
  const Node x = node(Shape({4}, 2), counting(8));
  const Nodes halves = F::split(x, 0, 2);
  const Node y = F::tanh(halves[0] * halves[1]);
  EXPECT_EQ(graph().num_operators(), 4U);
  EXPECT_EQ((Ids{x.operator_id(), halves[0].operator_id(), halves[1].operator_id(), y.operator_id()}),
            (Ids{0, 1, 1, 3}));
  EXPECT_EQ((Ids{x.value_id(), halves[0].value_id(), halves[1].value_id()}), (Ids{0, 0, 1}));
  EXPECT_EQ(&y.graph(), &graph());
  EXPECT_EQ(graph().get_shape(y), Shape({2}, 2));
  EXPECT_EQ(&graph().get_device(y), &device());
  EXPECT_THROW(x + y, Error);
  EXPECT_EQ(graph().num_operators(), 4U);
}

TEST_P(Graphs, CountOneOperatorPerCall) {
  Parameter p({2, 2}, counting(4));
  const Node x = F::parameter<Node>(p);
  const Nodes results = {+x,
                         -x,
                         x + 1,
                         1 - x,
                         x / x,  // NOLINT(misc-redundant-expression)
                         F::pow(x, x),
                         F::pown(x, 2),
                         F::lrelu(x),
                         F::elu(x, 1),
                         F::softplus(x),
                         F::stop_gradient(x),
                         F::copy(x),
                         F::pick(x, {0}, 0),
                         F::slice(x, 0, 0, 2),
                         F::concat({x}, 0),
                         F::reshape(x, {2, 2}),
                         F::flatten(x),
                         F::transpose(x),
                         F::flip(x, 9),
                         F::permute_dims(x, {0, 1}),
                         F::broadcast(x, 2, 1),
                         F::sum(x, 5),
                         F::max(x, 0),
                         F::logsumexp(x, 0),
                         F::softmax_cross_entropy(x, {0}, 0),
                         F::softmax_cross_entropy(x, x, 0),
                         F::batch::pick(x, {0}),
                         F::batch::slice(x, 0, 1),
                         F::batch::concat({x}),
                         F::batch::sum(x),
                         F::matmul(x, x),
                         F::conv2d(x, x, 0, 0, 1, 1, 1, 1),
                         F::max_pool2d(x, 1, 1, 0, 0, 1, 1),
                         F::identity<Node>(2),
                         F::zeros<Node>({}),
                         F::random::normal<Node>({}, 0, 1)};
  for (u32 i = 0; i < results.size(); ++i) ASSERT_EQ(results[i].operator_id(), i + 1);
}

TEST_P(Graphs, ReadNodesAsTensors) {
  const Node x = node({3}, {2, 9, 1});
  EXPECT_EQ(x.argmax(0), Ids{1});
  EXPECT_EQ(x.argmin(0), Ids{2});
  EXPECT_THROW(x.to_float(), Error);
  const Tensor &value = graph().forward(x + 1);
  for (int i = 0; i < 1000; ++i) graph().forward(x + i);
  EXPECT_TRUE(holds(value, {3}, {3, 10, 2}));
}

TEST_P(Graphs, WorkSideBySideButDoNotMix) {
  Graph second;
  Parameter p({2}, {1, 2});
  const Node a = F::parameter<Node>(p) * 2, b = F::parameter_node(p, &second) * 3;
  EXPECT_EQ(&b.graph(), &second);
  EXPECT_THROW(a + b, Error);
  EXPECT_THROW(F::concat({a, b}, 0), Error);
  EXPECT_THROW(graph().forward(b), Error);
  EXPECT_THROW(second.backward(a), Error);
  a.backward();
  graph().clear();
  b.backward();
  EXPECT_TRUE(near(p.gradient(), {5, 5}));
  EXPECT_EQ(&F::dropout(b, 0.5, true).graph(), &second);
  EXPECT_EQ(graph().num_operators(), 0U);
}

TEST_P(Graphs, ReadAParameterWhenAnOperationIsRecorded) {
  Parameter p({}, {1});
  const Node x = F::parameter<Node>(p), early = x * 10, late = x * 100;
  EXPECT_EQ(early.to_float(), 10);
  p.value().reset(2);
  EXPECT_EQ(early.to_float(), 10);
  EXPECT_EQ(late.to_float(), 100);
  EXPECT_EQ(x.to_float(), 2);
}

TEST_P(Graphs, KeepValuesAcrossAnUpdate) {
  Parameter p({}, {3});
  optimizers::SGD optimizer(0.5);
  optimizer.add(p);
  const Node hidden = F::parameter<Node>(p) * 2, loss = hidden + 1;
  loss.backward();
  optimizer.update();
  EXPECT_EQ(p.value().to_float(), 2);
  EXPECT_EQ(hidden.to_float(), 6);
  EXPECT_EQ(loss.to_float(), 7);
}

TEST_P(Graphs, CopyInputsAtOnce) {
  Floats data = counting(5000);
  const Node x = node({5000}, data);
  data.assign(5000, 0);
  EXPECT_EQ(x.to_vector(), counting(5000));
}

TEST_P(Graphs, DrawOnceOnDemandDepthFirstInArgumentOrder) {
  const Floats first = device().random_uniform({3}, 0, 1).to_vector();
  const Floats second = device().random_uniform({3}, 0, 1).to_vector();
  const Floats third = device().random_uniform({3}, 0, 1).to_vector();
  device().set_seed(1);
  const auto draw = [] { return F::random::uniform<Node>({3}, 0, 1); };
  const Node unused = draw(), right = draw(), left = draw();
  EXPECT_EQ(unused.shape(), Shape({3}));
  EXPECT_EQ(&unused.device(), &device());
  graph().forward(F::exp(left) + right);
  EXPECT_EQ(unused.to_vector(), third);
  EXPECT_EQ(right.to_vector(), second);
  EXPECT_EQ(left.to_vector(), first);
  EXPECT_EQ(left.to_vector(), first);
}

TEST_P(Graphs, SeedBackwardWithOnesAndAdd) {
  Parameter w({}, {2});
  const Node y = F::parameter<Node>(w) * node(Shape({}, 3), {1, 2, 3}), z = y * y;
  y.backward();
  EXPECT_EQ(w.gradient().to_float(), 6);
  graph().backward(z);
  EXPECT_EQ(w.gradient().to_float(), 6 + 56);
  z.backward();
  y.backward();
  EXPECT_EQ(w.gradient().to_float(), 2 * (6 + 56));
  F::parameter<Node>(w).backward();
  F::exp(node({}, {1})).backward();
  EXPECT_EQ(w.gradient().to_float(), 125);
  EXPECT_THROW(y * F::ones<Node>(Shape({}, 2)), Error);
}

TEST_P(Graphs, DifferentiateAfterAReadWithNoHandleLeft) {
  Parameter w({2}, {0.5, -1});
  const Node loss = F::sum(F::exp(F::sin(F::parameter<Node>(w) * 2)), 0);
  EXPECT_TRUE(near(loss, {std::exp(std::sin(1.f)) + std::exp(std::sin(-2.f))}));
  loss.backward();
  EXPECT_TRUE(near(w.gradient(), {2 * std::cos(1.f) * std::exp(std::sin(1.f)),  //
                                  2 * std::cos(-2.f) * std::exp(std::sin(-2.f))}));
}

TEST_P(Graphs, IgnoreBranchesThatDoNotLeadToTheLoss) {
  Parameter w({}, {0});
  const Node x = F::parameter<Node>(w), infinite = F::log(x);
  EXPECT_EQ(infinite.to_float(), -INF);
  (x * 3).backward();
  EXPECT_EQ(w.gradient().to_float(), 3);
}

TEST_P(Graphs, SurviveLongChains) {
  const int length = uses_gpu_back_end(device()) ? 100000 : 1000000;
  Parameter w({}, {0});
  Node x = F::parameter<Node>(w);
  for (int i = 0; i < length; ++i) x = x + 1;
  x.backward();
  EXPECT_EQ(x.to_float(), static_cast<float>(length));
  EXPECT_EQ(w.gradient().to_float(), 1);
}

TEST_P(Graphs, TakeEverMoreArgumentsInOneOperation) {
  Parameter w({}, {1});
  for (const u32 count : {2, 1500, 3000}) {
    graph().clear();
    w.reset_gradient();
    const Nodes parts(count, F::parameter<Node>(w));
    (F::concat(parts, 0) + F::concat(parts, 0)).backward();
    EXPECT_EQ(w.gradient().to_float(), 2 * count);
  }
}

TEST_P(Graphs, DumpAVertexPerOperatorAndAnEdgePerArgument) {
  const Node x = node(Shape({2, 3}, 4), counting(24));
  F::sum(x * x, 0) + 1;
  const std::string dot = graph().dump("dot");
  EXPECT_EQ(dot.rfind("digraph", 0), 0U) << dot;
  EXPECT_EQ(occurrences(dot, "->"), 4U) << dot;
  EXPECT_EQ(occurrences(dot, "label"), 4U + 4U) << dot;
  EXPECT_EQ(occurrences(dot, "[2,3]x4"), 3U) << dot;
  EXPECT_EQ(occurrences(dot, "[1,3]x4"), 1U) << dot;
  EXPECT_THROW(graph().dump("json"), Error);
}

TEST_P(Graphs, DumpTheAttributesOfEachOperation) {
  F::softmax(F::slice(node({2, 3}, counting(6)), 1, 1, 3), 0);
  const std::string dot = graph().dump("dot");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "softmax(dim=0)", dot);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "slice(dim=1, lower=1, upper=3)", dot);
}

}  // namespace
}  // namespace primitiv::test
