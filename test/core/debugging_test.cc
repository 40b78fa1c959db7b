// Printing, the checking mode, and the warning about a graph that is never cleared.
#include "primitiv/primitiv.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;

template <typename Printable>
std::string printed(const Printable &x, int precision = 6) {
  std::ostringstream out;
  out.precision(precision);
  out << x;
  return out.str();
}

class OnEigen : public ::testing::Test {
 protected:
  OnEigen() { Device::set_default(shared_device("eigen")); }

  Graph graph_;
  const Graph::Scope scope_{graph_};
};

using Printing = OnEigen;

TEST_F(Printing, ShowsShapesAndSmallValuesInFull) {
  EXPECT_EQ(printed(Shape({2, 3}, 4)), "[2,3]x4");
  EXPECT_EQ(printed(F::input<Tensor>({}, {0.125f})), "Tensor []x1 0.125");
  EXPECT_EQ(printed(F::input<Tensor>({}, {1.f / 3}), 2), "Tensor []x1 0.33");
  EXPECT_EQ(printed(F::input<Node>({3}, {1, -NAN, -INFINITY})), "Node [3]x1 [   1  nan -inf]");
  EXPECT_EQ(printed(F::input<Tensor>({2, 3}, {1, 2, 3, 4, 5, 60})), "Tensor [2,3]x1\n[[ 1  3  5]\n [ 2  4 60]]");
  EXPECT_EQ(printed(F::input<Tensor>(Shape({2, 2}, 2), counting(8))),
            "Tensor [2,2]x2\n[[[1 3]\n  [2 4]]\n\n [[5 7]\n  [6 8]]]");
  EXPECT_EQ(printed(Tensor()), "Tensor (invalid)");
  EXPECT_EQ(printed(Node()), "Node (invalid)");
}

TEST_F(Printing, AbridgesLongValues) {
  EXPECT_EQ(printed(F::input<Tensor>({300}, counting(300))), "Tensor [300]x1 [  1   2   3 ... 298 299 300]");
  EXPECT_EQ(printed(F::input<Tensor>(Shape({2}, 200), counting(400))),
            "Tensor [2]x200\n[[  1   2]\n [  3   4]\n [  5   6]\n ...\n [395 396]\n [397 398]\n [399 400]]");
  EXPECT_LT(printed(F::zeros<Tensor>(Shape({28, 28, 16}, 64))).size(), 3000U);
}

TEST_F(Printing, SummarisesAModelAndCountsTiedParametersOnce) {
  Parameter w({500, 1000}, initializers::Constant(0)), b({3}, initializers::Constant(0)), later;
  b.set_frozen(true);
  Model model, inner;
  inner.add("w", w);
  model.add("b\n", b);
  model.add("in", inner);
  model.add("later", later);
  model.add("tied", w);
  EXPECT_EQ(printed(model),
            "parameter  shape       elements\n"
            "\"b\\n\"      [3]                3  frozen\n"
            "in.w       [500,1000]    500000\n"
            "later                            no value yet\n"
            "tied       [500,1000]    500000  same as in.w\n"
            "500003 elements, 500000 trainable, 2.00 MB");
}

class Checking : public OnEigen {
 protected:
  Checking() { set_checking(true); }
  ~Checking() override { set_checking(was_on_); }

 private:
  const bool was_on_ = checking();
};

TEST_F(Checking, NamesTheFirstNanWithItsShapesAndPath) {
  const Node y = F::sum(F::tanh(F::log(F::input<Node>({3}, {1, 3, 4}) - 2)), 0);
  EXPECT_ERROR(y.to_float(),
               "log: the result holds NaN\n"
               "  result: [3]x1, from 0 to 0.693147, 1 NaN\n"
               "  argument 0: [3]x1, from -1 to 2\n"
               "The path to it, latest first:\n"
               "  #2 log([3]x1) -> [3]x1  <- the first that is not finite\n"
               "  #1 subtract([3]x1, number=2) -> [3]x1\n"
               "  #0 input() -> [3]x1");
  set_checking(false);
  EXPECT_TRUE(std::isnan(y.to_float()));
}

TEST_F(Checking, SeesEveryType) {
  const Node half = F::cast(F::input<Node>({2}, {1, 300}), ElementType::F16), square = half * half;
  EXPECT_ERROR((square - square).to_vector(), "multiply([2]x1, [2]x1) -> [2]x1  <- the first that is not finite");
  EXPECT_ERROR(F::log(F::cast(F::input<Tensor>({}, {-1}), ElementType::BF16)), "log: the result holds NaN");
  EXPECT_EQ(F::flip(F::input_ids<Node>({2}, {0, 2'000'000'000}), 0).to_ids(), (Ids{2'000'000'000, 0}));
}

TEST_F(Checking, TracesANanBackToADistantOverflow) {
  Node x = F::exp(F::input<Node>({}, {100}));
  for (int i = 0; i < 50; ++i) x = x + F::tanh(F::ones<Node>({}));
  EXPECT_ERROR((x - x).to_float(), "... 39 more\n  #1 exp([]x1) -> []x1  <- the first that is not finite");
}

TEST_F(Checking, BlamesAParameterOrAnInputThatHoldsNan) {
  Parameter w({2}, {1, NAN});
  EXPECT_ERROR((F::ones<Node>({2}) * F::parameter<Node>(w)).to_vector(), "parameter() -> [2]x1  <- the first");
  EXPECT_ERROR(F::tanh(F::input<Node>({}, {NAN})).to_float(), "input: the result holds NaN");
}

TEST_F(Checking, NamesTheOperationWhoseGradientIsNotFiniteAndLeavesGradientsAlone) {
  Parameter w({2}, {0, 4});
  const Node root = F::sqrt(F::parameter<Node>(w) * 1);
  EXPECT_TRUE(near(root, {0, 2}));
  EXPECT_ERROR(root.backward(), "sqrt: in backward, the gradient of argument 0 is infinite");
  EXPECT_ERROR((root * 0).backward(), "sqrt: in backward, the gradient of argument 0 holds NaN");
  EXPECT_TRUE(near(w.gradient(), {0, 0}));
}

TEST_F(Checking, LetsMasksPass) {
  Parameter w({3}, {1, 5, 1});
  const Node masked = F::parameter<Node>(w) + F::input<Node>({3}, {0, -INFINITY, 0});
  const Node loss = F::softmax_cross_entropy(masked, Ids{0}, 0) + F::pick(F::log_softmax(masked, 0), {2}, 0) * 0 +
                    F::sum(F::softmax(masked, 0), 0);
  loss.backward();
  EXPECT_TRUE(near(loss, {std::log(2.f) + 1}));
  EXPECT_TRUE(near(w.gradient(), {-0.5f, 0, 0.5f}));
  const Node x = F::reshape(F::parameter<Node>(w), {1, 3});
  EXPECT_NO_THROW(F::attention(x, x, x, {.causal = true}, F::input<Node>({3}, {0, 1, 1})).backward());
}

TEST_F(Checking, ChangesNoGradient) {
  Parameter w({4, 4}, random_floats(16, 1));
  const auto gradient = [&] {
    w.reset_gradient();
    const Node weight = F::parameter<Node>(w);
    Node h = F::pick(weight, {0, 0, 3}, 1);
    for (int t = 0; t < 3; ++t) h = F::tanh(F::matmul(weight, h) + F::slice(weight, 1, t, t + 1));
    (h * h).backward();
    return w.gradient().to_vector();
  };
  const Floats checked = gradient();
  set_checking(false);
  EXPECT_TRUE(near(checked, gradient()));
}

TEST_F(Checking, CoversTensorsAndUpdates) {
  EXPECT_ERROR(F::sqrt(F::input<Tensor>({2}, {1, -1})), "sqrt: the result holds NaN\n  result: [2]x1");
  Parameter w({}, Floats{1});
  optimizers::Adam optimizer(0.1f, 0.9f, 0.999f, 0);
  optimizer.add(w);
  EXPECT_ERROR(optimizer.update(), "Optimizer::update: a parameter would hold NaN");
  EXPECT_EQ(w.value().to_float(), 1);
}

TEST_F(Checking, LaunchesNothingWhenOff) {
  set_checking(false);
  Device &device = Device::get_default();
  Parameter w({2}, {0, -1});
  device.wait();
  const std::uint64_t before = device.statistics().launches;
  F::sqrt(F::parameter<Node>(w)).backward();
  EXPECT_EQ(device.statistics().launches, before);
}

using Growth = OnEigen;

TEST_F(Growth, WarnsOnceOfALoopThatNeverClears) {
  Parameter w({}, Floats{1});
  const auto messages = [&](bool clears) {
    ::testing::internal::CaptureStderr();
    for (int step = 0; step < 450; ++step) {
      if (clears) graph_.clear();
      F::tanh(F::parameter<Node>(w)).backward();
    }
    graph_.clear();
    return ::testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(messages(true), "");
  EXPECT_EQ(messages(false),
            "primitiv warning: a graph has grown to 400 operations over 200 backward passes; "
            "call Graph::clear() at each step\n");
  EXPECT_EQ(messages(false), "");
}

TEST_F(Growth, WarnsOfAMillionOperations) {
  ::testing::internal::CaptureStderr();
  Node x = F::ones<Node>({});
  for (int i = 0; i < 1 << 20; ++i) x = -x;
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "1048576 operations", ::testing::internal::GetCapturedStderr());
}

}  // namespace
}  // namespace primitiv::test
