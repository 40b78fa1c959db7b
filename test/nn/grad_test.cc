// Gradients as Nodes.
#include "test/nn/recorded.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Grad);

/// Also on Tensors, through a graph.
template <typename Call>
void expect_step(const std::string &name, Model &model, const Call &call) {
  const auto on_tensors = [&](const Tensors &x) { return call(F::input<Node>(x[0])).value(); };
  Recorded("steps").expect(
      name, model, [&](const Nodes &x) { return call(x[0]); }, on_tensors);
}

TEST_P(Grad, AGradientPenaltyMatchesPyTorch) {
  nn::Sequential critic(
      nn::Conv2d(3, 4, 3, {.stride = 2, .padding = 1}), nn::GroupNorm(1, 4),
      [](const Node &x) { return F::prelu(x, 0.2); }, F::flatten<Node>, nn::Linear(48, 5), F::tanh<Node>,
      nn::Linear(5, 1));
  expect_step("gradient_penalty", critic, [&](const Node &x) {
    const Node score = critic(x), slope = F::flatten(F::grad(score, x));
    return F::batch::mean(score + F::pown(F::sqrt(F::sum(slope * slope, 0)) - 1, 2));
  });
}

struct BasicBlock : Model {
  BasicBlock(u32 inputs, u32 outputs)
      : conv1(inputs, outputs, 3, {.stride = outputs / inputs, .padding = 1, .bias = false}),
        conv2(outputs, outputs, 3, {.padding = 1, .bias = false}),
        bn1(outputs),
        bn2(outputs) {
    if (outputs > inputs)
      downsample = nn::Sequential(nn::Conv2d(inputs, outputs, 1, {.stride = 2, .bias = false}), nn::BatchNorm(outputs));
    add("conv1", conv1);
    add("conv2", conv2);
    add("bn1", bn1);
    add("bn2", bn2);
    add("downsample", downsample);
  }
  Node operator()(const Node &x) { return F::relu(bn2(conv2(F::relu(bn1(conv1(x))))) + downsample(x)); }

  nn::Conv2d conv1, conv2;
  nn::BatchNorm bn1, bn2;
  nn::Sequential downsample;
};

TEST_P(Grad, AnInputsGradientThroughResNetBlocksMatchesPyTorch) {
  nn::Sequential blocks(BasicBlock(3, 3), BasicBlock(3, 6), F::tanh<Node>);
  expect_step("saliency", blocks, [&](const Node &x) { return F::grad(blocks(x), x); });
}

TEST_P(Grad, AttentionHasTheSameGradientsAsInBackward) {
  Variable x(Shape({16, 40}, 2), random_floats(1280, 1));
  const Node input = x(), y = F::sin(F::attention(input, input, input, {.heads = 2, .causal = true, .dropout = 0.25}));
  const Node gradient = F::grad(y, input);
  (0 * gradient).backward();
  y.backward();
  EXPECT_TRUE(near(gradient, x.gradient(), 1e-4));
}

TEST_P(Grad, AnIndeterminateSecondDerivativeIsNotPassedOffAsZero) {
  // Both are x^2, by way of an infinite slope times one of 0.
  const Node x = node({}, {0});
  for (const Node &y : {F::pow(F::pow(x, 4), 0.5), F::pow(F::pow(x, 0.5), 4), F::sqrt(F::pown(x, 4))})
    EXPECT_TRUE(std::isnan(F::grad(F::grad(y, x), x).to_float()));
}

class GradOnEigen : public testing::Test {
 protected:
  GradOnEigen() { Device::set_default(shared_device("eigen")); }

  Graph graph;
  Graph::Scope scope{graph};
};

TEST_F(GradOnEigen, GoesToAnyOrder) {
  const Node x = node({2}, {0.5, -2});
  Node y = F::pown(x, 5) + F::sin(x);
  for (int order = 0; order < 4; ++order) y = F::grad(y, x);
  EXPECT_TRUE(near(y, {60 + std::sin(0.5f), -240 + std::sin(-2.f)}));
}

TEST_F(GradOnEigen, ThirdDerivativesOfSavedValuesAreRight) {
  const auto loss = [](const Nodes &x) {
    const Node normal = F::layer_norm(x[0], x[1]);
    return F::sin(F::grad(F::sin(F::attention(normal, x[0], normal, {.heads = 2, .dropout = 0.2})), x[0]));
  };
  const GradientReport report = check_gradients(
      loss, {tensor(Shape({4, 3}, 2), random_floats(24, 1)), tensor({4}, {1, 2, -1, 0.5})}, {.second_order = true});
  EXPECT_TRUE(report.ok()) << report;
}

TEST_F(GradOnEigen, TakesParametersInnerValuesAndWhatIsUnused) {
  Parameter w({}, Floats{3});
  const Node x = node(Shape({}, 2), {1, 2}), inner = x * F::parameter<Node>(w), unused = node({2}, {1, 1});
  const Node y = inner * F::parameter<Node>(w);
  const Nodes gradients = F::grad(y, {F::parameter<Node>(w), inner, x, unused, y});
  const std::vector<Floats> expected{{18}, {3, 3}, {9, 9}, {0, 0}, {1, 1}};
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(gradients[i], expected[i])) << i;
  EXPECT_TRUE(near(w.gradient(), {0}));
  EXPECT_TRUE(near(F::grad(F::stop_gradient(x) * x + F::floor(x), x), {1, 2}));
}

TEST_F(GradOnEigen, ReachesFrozenParametersAndRowsOfAnAutomaticBatch) {
  Parameter w({}, Floats{3});
  w.set_frozen(true);
  const Node weight = F::parameter<Node>(w);
  Nodes products, squares;
  for (const float x : counting(40)) products.push_back(node({}, {x}) * weight);
  for (const Node &product : products) squares.push_back(product * product);
  // The sum of (x w)^2 for x from 1 to 40 is 22140 w^2.
  const Nodes gradients = F::grad(F::sum(squares), {weight, products[4]});
  EXPECT_TRUE(near(gradients[0], {2 * 22140 * 3}));
  EXPECT_TRUE(near(gradients[1], {2 * 5 * 3}));
  EXPECT_TRUE(near(F::grad(gradients[0], weight), {2 * 22140}));
  EXPECT_TRUE(near(F::grad(gradients[1], weight), {2 * 5}));
}

TEST_F(GradOnEigen, ComputesWhatTheGraphHasLetGoWithTheSameDraws) {
  const Node x = F::ones<Node>({100});
  const Node y = F::pown(F::dropout(x * F::random::uniform<Node>({100}, 1, 2), 0.5, true), 2);
  const Floats twice = (2 * y).to_vector();
  EXPECT_TRUE(near(F::grad(y, x), twice));
  EXPECT_TRUE(
      near(F::grad(F::recompute([](const Node &v) { return F::exp(2 * v); }, x), x), Floats(100, 2 * std::exp(2.f))));
}

TEST_F(GradOnEigen, CrossesDevicesAndTypes) {
  const Node x = node({2}, {1, 2});
  const Node y = F::copy(F::pown(F::cast(F::copy(x, shared_device("naive")), ElementType::BF16), 3));
  EXPECT_TRUE(near(F::grad(F::grad(y, x), x), {6, 12}));
}

TEST_F(GradOnEigen, UsesEachValueThatAParameterHadWhenItWasRead) {
  Parameter w({}, Floats{2});
  const Node x = node({}, {1}), first = F::pown(x * F::parameter<Node>(w), 2);
  w.value().reset(3);
  const Node y = first + F::pown(x * F::parameter<Node>(w), 2);
  w.value().reset(100);
  const Node slope = F::grad(y, x);
  EXPECT_TRUE(near(slope, {26}));
  EXPECT_TRUE(near(F::grad(slope, F::parameter<Node>(w)), {20}));
}

TEST_F(GradOnEigen, RefusesWhatItCannotDo) {
  const Node x = F::ones<Node>({2}), y = F::sin(x);
  EXPECT_ERROR(F::grad(y, F::input_ids<Node>({}, {1})), "U32");
  EXPECT_ERROR(F::grad(y, Node()), "invalid");
  Graph other;
  EXPECT_ERROR(F::grad(y, F::ones_node({}, nullptr, &other)), "different graphs");
  EXPECT_CONTAINS(warnings_of([&] { F::sin(x).backward(); }), "trainable parameter");
}

/// x^3. Its backward function reads the square that its forward function left, perhaps through the host.
class Cube : public Operator {
 public:
  explicit Cube(bool uses_host) : uses_host_(uses_host) {}
  std::string name() const override { return "cube"; }
  u32 num_arguments() const override { return 1; }
  u32 num_returns() const override { return 1; }
  bool has_inner_values() const override { return false; }
  void forward_shape(const std::vector<const Shape *> &x, const std::vector<Shape *> &y) const override {
    *y[0] = *x[0];
  }
  void forward(const std::vector<const Tensor *> &x, const std::vector<Tensor *> &y) const override {
    square_ = *x[0] * *x[0];
    if (uses_host_) square_.reset_by_vector(square_.to_vector());
    *y[0] = square_ * *x[0];
  }
  void backward(const std::vector<const Tensor *> &, const std::vector<const Tensor *> &,
                const std::vector<const Tensor *> &gy, const std::vector<Tensor *> &gx) const override {
    *gx[0] += 3 * square_ * *gy[0];
  }

 private:
  bool uses_host_;
  mutable Tensor square_;
};

TEST_F(GradOnEigen, DifferentiatesAnOperatorTwiceOrNamesIt) {
  const Node x = node({2}, {1, 2});
  const auto slope = [&](bool uses_host) {
    return F::grad(graph.add_operator(std::make_unique<Cube>(uses_host), {x})[0], x);
  };
  EXPECT_TRUE(near(F::grad(slope(false), x), {6, 12}));
  EXPECT_TRUE(near(slope(true), {3, 12}));
  EXPECT_ERROR(F::grad(slope(true), x).to_vector(), "cube: it cannot be differentiated twice");
}

TEST_F(GradOnEigen, NodesAndTensorsMeet) {
  Node sum = F::input<Node>(tensor({2}, {1, 2}));
  const Node first = sum;
  ((sum += first) *= 3) -= 2;
  sum /= first;
  const Tensor value = sum.value();
  graph.clear();
  EXPECT_TRUE(near(value, {4, 5}));
}

TEST_F(GradOnEigen, TheCheckerNamesWhatFails) {
  nn::Sequential model(nn::Linear(2, 2), F::tanh<Node>, nn::Linear(2, 1));
  const auto loss = [&] { return model(node({2}, {1, -1})); };
  EXPECT_TRUE(check_gradients(loss, model, {.second_order = true}).ok());
  // Reading a value hides it from `backward`.
  const auto hidden = [&] { return loss() + model.get_parameter({"2", "bias"}).value().to_float(); };
  EXPECT_CONTAINS(testing::PrintToString(check_gradients(hidden, model)), "2.bias");

  const auto half_hidden = [](const Nodes &x) { return x[0] * F::input<Node>(x[1].shape(), x[1].to_vector()) + x[1]; };
  const GradientReport report = check_gradients(half_hidden, {tensor({}, {2}), tensor(Shape({}, 2), {1, 3})});
  EXPECT_FALSE(report.ok());
  EXPECT_CONTAINS(testing::PrintToString(report), "input 1 []x2");
}

}  // namespace
}  // namespace primitiv::test
