// User-defined operations.
#include "test/support/api.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Operators);

using Shapes = std::vector<const Shape *>;
using Values = std::vector<const Tensor *>;
using Outputs = std::vector<Tensor *>;

static_assert(Operator::ANY == 0xffffffff && Operator::NONZERO == 0xfffffffe);
static_assert(std::has_virtual_destructor_v<Operator> && !std::is_move_assignable_v<Operator>);

/// A scalar result, and the defaults for all that has one.
struct Bare : Operator {
  explicit Bare(u32 arguments, Device *device = nullptr) : arguments(arguments), device(device) {}
  std::string name() const override { return "say \"hi\" \\"; }
  u32 num_arguments() const override { return arguments; }
  Device *get_device() const override { return device != nullptr ? device : Operator::get_device(); }
  void forward_shape(const Shapes & /*args*/, const std::vector<Shape *> &rets) const override { *rets[0] = {}; }
  void backward(const Values &, const Values &, const Values &, const Outputs &) const override {}

  u32 arguments;
  Device *device;
};

/// (a, b) -> (a * b, a - b).
struct ProductAndDifference : Bare {
  explicit ProductAndDifference(int &calls) : Bare(2), calls(calls) {}
  u32 num_returns() const override { return 2; }
  void forward_shape(const Shapes &args, const std::vector<Shape *> &rets) const override {
    if (!args[0]->has_same_dims(*args[1])) PRIMITIV_THROW_ERROR("dims differ");
    *rets[0] = *rets[1] = args[0]->resize_batch(std::max(args[0]->batch(), args[1]->batch()));
  }
  void forward(const Values &args, const Outputs &rets) const override {
    ++calls;
    *rets[0] = *args[0] * *args[1];
    *rets[1] = *args[0] - *args[1];
  }
  void backward(const Values &x, const Values &y, const Values &gy, const Outputs &gx) const override {
    for (int i = 0; i < 2; ++i) {
      EXPECT_EQ(gx[i]->shape(), x[i]->shape());
      EXPECT_EQ(gy[i]->shape(), y[i]->shape());
    }
    *gx[0] += *gy[0] * *x[1] + *gy[1];
    *gx[1] += *gy[0] * *x[0] - *gy[1];
  }

  int &calls;
};

/// Shows a tensor that lives elsewhere, and collects its gradient.
struct External : Bare {
  External(const Tensor &value, Tensor &gradient) : Bare(0, &value.device()), value(value), gradient(gradient) {}
  bool has_inner_values() const override { return true; }
  Values get_inner_values() const override { return {&value}; }
  void backward(const Values &, const Values &, const Values &gy, const Outputs &) const override {
    gradient += *gy[0];
  }

  const Tensor &value;
  Tensor &gradient;
};

/// y = f(x), with the slope df(x). It overrides only what has no default.
struct Elementwise : Operator {
  using Function = std::function<Tensor(const Tensor &)>;

  Elementwise(Function f, Function df) : f(std::move(f)), df(std::move(df)) {}
  void forward(const Values &x, const Outputs &y) const override { *y[0] = f(*x[0]); }
  void backward(const Values &x, const Values &, const Values &gy, const Outputs &gx) const override {
    *gx[0] += *gy[0] * df(*x[0]);
  }

  Function f, df;
};

Node elementwise(const Node &x, const Elementwise::Function &f, const Elementwise::Function &df) {
  return x.graph().add_operator(std::make_unique<Elementwise>(f, df), {x})[0];
}

TEST_P(Operators, NeedOnlyAForwardAndABackwardFunction) {
  const auto cube = [](const Node &x) {
    return elementwise(
        x, [](const Tensor &v) { return v * v * v; }, [](const Tensor &v) { return 3 * v * v; });
  };
  const Shape shape({2}, 2);
  EXPECT_TRUE(holds(cube(node(shape, {1, 2, 3, 4})), shape, {1, 8, 27, 64}));
  EXPECT_TRUE(near(gradient_of(cube, shape, {1, 2, 3, 4}), {3, 12, 27, 48}));
}

TEST_P(Operators, RoundEachFunctionThatTheyCall) {
  // In bfloat16, 256 + 1 is 256.
  const auto f = [](const Tensor &x) { return (x + 1) - x; };
  const Tensor x = F::cast(tensor({}, {256}), ElementType::BF16);
  EXPECT_EQ(f(x).to_float(), 0);
  EXPECT_EQ(elementwise(F::input<Node>(x), f, f).to_float(), 0);
}

TEST_P(Operators, BreakATieAlikeInEveryDerivative) {
  const Node x = node({2}, {3, 3});
  const auto largest = [](const Tensor &v) { return F::broadcast(F::max(v, 0), 0, 2); };
  const Node slope = F::grad(elementwise(x, std::identity(), largest), x);
  EXPECT_TRUE(near(F::grad(F::max(x, 0), x), {1, 0}));
  EXPECT_TRUE(near(F::grad(F::pick(slope, {0}, 0), x), {1, 0}));
}

TEST_P(Operators, RunLazilyAndOnce) {
  int calls = 0;
  const Nodes y = graph().add_operator(std::make_unique<ProductAndDifference>(calls),
                                       {node({2}, {5, 7}), node(Shape({2}, 2), counting(4))});
  ASSERT_EQ(y.size(), 2U);
  EXPECT_EQ((Ids{y[0].operator_id(), y[1].operator_id(), y[1].value_id()}), (Ids{2, 2, 1}));
  EXPECT_EQ(y[1].shape(), Shape({2}, 2));
  EXPECT_EQ(&y[1].device(), &device());
  EXPECT_EQ(calls, 0);
  EXPECT_TRUE(near(y[0], {5, 14, 15, 28}));
  EXPECT_TRUE(near(y[1], {4, 5, 2, 3}));
  y[0].backward();
  EXPECT_EQ(calls, 1);
}

TEST_P(Operators, GetZerosWhereNoGradientArrives) {
  int calls = 0;
  Parameter p({2}, {5, 7});
  const Node a = F::parameter<Node>(p), b = node(Shape({2}, 2), counting(4));
  (graph().add_operator(std::make_unique<ProductAndDifference>(calls), {a, b})[0] + a).backward();
  EXPECT_TRUE(near(p.gradient(), {1 + 3 + 2, 2 + 4 + 2}));
}

TEST_P(Operators, MayTakeOneNodeTwice) {
  int calls = 0;
  const auto square = [&](const Node &x) {
    return F::sum(graph().add_operator(std::make_unique<ProductAndDifference>(calls), {x, x}));
  };
  EXPECT_TRUE(near(gradient_of(square, {2}, {5, 7}), {10, 14}));
}

TEST_P(Operators, ShowInnerValuesUncachedAndGetTheirGradient) {
  Tensor value = tensor({}, {2}), gradient = tensor({}, {0});
  const Node x = graph().add_operator(std::make_unique<External>(value, gradient), {})[0];
  EXPECT_EQ(x.to_float(), 2);
  value.reset(3);
  EXPECT_EQ(x.to_float(), 3);
  (x * x).backward();
  EXPECT_EQ(gradient.to_float(), 6);
}

TEST_P(Operators, AreRefusedWithoutChangingTheGraph) {
  int calls = 0;
  Graph other;
  const Node x = node({}, {1}), pair = node({2}, {1, 2});
  EXPECT_THROW(graph().add_operator(std::make_unique<Bare>(2), {x}), Error);
  EXPECT_THROW(graph().add_operator(std::make_unique<Bare>(0), {x}), Error);
  EXPECT_THROW(graph().add_operator(std::make_unique<Bare>(Operator::NONZERO, &device()), {}), Error);
  EXPECT_THROW(graph().add_operator(std::make_unique<Bare>(Operator::ANY), {}), Error);
  EXPECT_THROW(graph().add_operator(std::make_unique<Bare>(1), {Node()}), Error);
  EXPECT_THROW(graph().add_operator(nullptr, {x}), Error);
  EXPECT_THROW(other.add_operator(std::make_unique<Bare>(1), {x}), Error);
  EXPECT_ERROR(graph().add_operator(std::make_unique<ProductAndDifference>(calls), {x, pair}), "dims differ");
  EXPECT_EQ(graph().num_operators(), 2U);

  devices::Naive elsewhere;
  EXPECT_EQ(&graph().add_operator(std::make_unique<Bare>(Operator::ANY, &elsewhere), {})[0].device(), &elsewhere);
  EXPECT_EQ(graph().add_operator(std::make_unique<Bare>(Operator::NONZERO), {x, x, x})[0].operator_id(), 3U);
  graph().clear();
}

TEST_P(Operators, ThrowByDefault) {
  const Node x = node({}, {1}), y = graph().add_operator(std::make_unique<Bare>(1), {x})[0];
  EXPECT_THROW(y.to_float(), Error);
  EXPECT_THROW(y.backward(), Error);
  EXPECT_THROW(Bare(0).get_inner_values(), Error);
  EXPECT_EQ((x + 1).to_float(), 2);
}

TEST_P(Operators, KeepTheirNamesAsTextInTheDump) {
  graph().add_operator(std::make_unique<Bare>(0, &device()), {});
  EXPECT_PRED_FORMAT2(testing::IsSubstring, R"("say \"hi\" \\")", graph().dump("dot"));
}

}  // namespace
}  // namespace primitiv::test
