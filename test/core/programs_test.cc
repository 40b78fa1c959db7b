// What programs written for 0.4 rely on. Its first part sees no header but the library's.
#include <primitiv/primitiv.h>

using namespace std;
using namespace primitiv;
namespace F = primitiv::functions;
namespace I = primitiv::initializers;
namespace O = primitiv::optimizers;

namespace utils {
int twice(int n) { return 2 * n; }
}  // namespace utils

namespace {

struct LSTM {};
struct SRU {};
struct RNNLM {};
struct EncoderDecoder {};
struct AttentionalEncoderDecoder {};

/// Compiles only if the standard headers arrive and none of these names is ambiguous.
int use_standard_names() {
  [[maybe_unused]] const pair<LSTM, SRU> cells;
  [[maybe_unused]] const pair<RNNLM, pair<EncoderDecoder, AttentionalEncoderDecoder>> models;
  [[maybe_unused]] const pair<unordered_map<int, size_t>, unordered_set<uint32_t>> tables;
  [[maybe_unused]] const pair<map<int, string>, unique_ptr<runtime_error>> others;
  array<int, 3> numbers = {};
  iota(begin(numbers), end(numbers), 1);
  shuffle(begin(numbers), end(numbers), mt19937(1));
  if (numeric_limits<int>::max() < 0) abort();
  if (strlen("") != 0) exit(printf("unreachable"));
  stringstream text;
  text << *data(numbers) << endl;
  return utils::twice(accumulate(begin(numbers), end(numbers), 0)) + static_cast<int>(sqrt(4.0) + exp(0.0));
}

template <typename Var>
class Affine : public Model {
 public:
  Affine() { add("w", w_); }
  void init() { w_.init({2, 2}, I::Constant(0.5)); }
  void restart(const Var &state = Var()) {
    weight_ = F::parameter<Var>(w_);
    state_ = state.valid() ? state : F::zeros<Var>({2});
  }
  Var forward(const Var &x) { return state_ = F::matmul(weight_, x) + state_; }

 private:
  Parameter w_;
  Var weight_, state_;
};

template <typename T>
concept IsTakenByFunctions = requires(T x) {
  F::exp(x);
}
|| requires(T x) { F::add(x, x); }
|| requires(T x) { F::sum(x, 0); }
|| requires(T x) { F::matmul(x, x); };
template <typename A, typename B>
concept CanBeMultiplied = requires(A a, B b) {
  a *b;
};
template <typename T>
concept HasCompoundAssignment = requires(T x) {
  x += x;
};

static_assert(IsTakenByFunctions<Node> && IsTakenByFunctions<Tensor>);
static_assert(!IsTakenByFunctions<float> && !IsTakenByFunctions<Shape> && !IsTakenByFunctions<string>);
static_assert(CanBeMultiplied<Node, double> && !CanBeMultiplied<Node, Tensor> && !CanBeMultiplied<Shape, float>);
static_assert(HasCompoundAssignment<Tensor> && HasCompoundAssignment<Node>);

}  // namespace

#include <primitiv/config.h>
#include <primitiv/devices/eigen/device.h>
#include <primitiv/devices/naive/device.h>

#include <list>

#include "test/support/support.h"

namespace {

using primitiv::test::near;

PRIMITIV_TEST_ON_DEVICES(Programs);

TEST(StandardNames, StayUsable) { EXPECT_EQ(use_standard_names(), 15); }

TEST_P(Programs, PassBracedArgumentsAndAnyKindOfNumber) {
  Parameter p({}, {1});
  Model outer, inner;
  inner.add("b", p);
  outer.add("a", inner);
  EXPECT_EQ(&outer.get_parameter({"a", "b"}), &p);
  const unsigned n = 2;
  const Node x = F::concat({F::zeros<Node>({n})}, 0) + F::constant<Node>(Shape({}, 4), 1.0);
  const Node y = F::pow(2, 3.0 * F::pick(x, {0}, 1) / 2U + 0.5f - size_t{1});
  EXPECT_TRUE(near(F::prelu(-F::dropout(y, 0, true), 2), vector<float>(8, -4)));
}

TEST_P(Programs, PassAnyContainerOfValuesOrPointers) {
  Node a = F::constant<Node>({}, 1);
  const Node b = F::constant<Node>({}, 2);
  const vector<float> both = {1, 2};
  EXPECT_TRUE(near(F::concat({&a, &b}, 0), both));
  EXPECT_TRUE(near(F::concat({&a, &a}, 0), {1, 1}));
  EXPECT_TRUE(near(F::concat(list<Node>{a, b}, 0), both));
  EXPECT_TRUE(near(F::concat(array<const Node *, 2>{&a, &b}, 0), both));
  EXPECT_TRUE(near(F::batch::concat({a, b}), both));
  EXPECT_TRUE(near(F::batch::concat({&a, &b}), both));
  EXPECT_TRUE(near(F::batch::concat(vector<const Node *>{&a, &b}), both));
  EXPECT_TRUE(near(F::sum(vector<Node *>{&a, &a}), {2}));
  const Tensor c = F::constant<Tensor>({}, 3), d = F::constant<Tensor>({}, 4);
  EXPECT_TRUE(near(F::concat({&c, &d}, 0), {3, 4}));
  EXPECT_TRUE(near(F::mean(list<const Tensor *>{&c, &d}), {3.5}));
}

TEST_P(Programs, TrainOnNodesAndInferOnTensors) {
  Affine<Node> trained;
  trained.init();
  O::SGD optimizer(0.25);
  optimizer.add(trained);
  for (int step = 0; step < 2; ++step) {
    graph().clear();
    trained.restart();
    optimizer.reset_gradients();
    trained.forward(F::input<Node>({2}, {1, 0})).backward();
    optimizer.update();
  }
  Affine<Tensor> used;
  used.init();
  used.get_parameter("w").value() = trained.get_parameter("w").value();
  used.restart(F::ones<Tensor>({2}));
  EXPECT_TRUE(near(used.forward(F::input<Tensor>({2}, {2, 4})), {3, 3}));
}

}  // namespace
