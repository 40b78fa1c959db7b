// The gradient checker passes right gradients, condemns wrong ones, and says when it can do neither.
#include "primitiv/tensor/context.h"
#include "test/support/api.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(GradientCheck);

/// The identity, whose backward function claims another slope.
class Slanted : public Operator {
 public:
  explicit Slanted(float slope) : slope_(slope) {}
  void forward(const std::vector<const Tensor *> &x, const std::vector<Tensor *> &y) const override { *y[0] = *x[0]; }
  void backward(const std::vector<const Tensor *> &, const std::vector<const Tensor *> &,
                const std::vector<const Tensor *> &gy, const std::vector<Tensor *> &gx) const override {
    *gx[0] += slope_ * *gy[0];
  }

 private:
  float slope_;
};

Node slanted(Parameter &p, float slope) {
  return Graph::get_default().add_operator(std::make_unique<Slanted>(slope), {F::parameter<Node>(p)})[0];
}

/// A read on the host makes the checker work in float.
GradientReport check(bool in_float, const std::function<Node()> &loss, const std::vector<Parameter *> &parameters) {
  GradientReport report = check_gradients(
      [&] {
        Node y = loss();
        if (in_float) y.to_vector();
        return y;
      },
      parameters);
  EXPECT_EQ(report.in_double, !in_float);
  return report;
}

std::string text_of(const GradientReport &report) { return ::testing::PrintToString(report); }

TEST_P(GradientCheck, TakesCastsAsExact) {
  device().set_precision(Precision::BF16);
  nn::Linear layer(3, 2);
  layer.cast(ElementType::BF16);
  const auto loss = [&] { return F::sin(F::cast(layer(F::input<Node>({3}, {0.3f, -0.7f, 0.9f})), ElementType::F16)); };
  for (const bool in_float : {false, true}) {
    const GradientReport report = check(in_float, loss, {&layer.weight, &layer.bias});
    EXPECT_TRUE(report.ok()) << report;
    const auto wrong = [&] { return F::cast(slanted(layer.bias, 1.01f), ElementType::F16); };
    EXPECT_FALSE(check(in_float, wrong, {&layer.bias}).ok());
    EXPECT_EQ(layer.weight.type(), ElementType::BF16);
  }
}

/// The identity. Its backward function chooses as a primitive with a fused kernel does, and only the plain way is
/// right.
struct WithWrongFastPath : Operator {
  void forward(const std::vector<const Tensor *> &x, const std::vector<Tensor *> &y) const override { *y[0] = *x[0]; }
  void backward(const std::vector<const Tensor *> &, const std::vector<const Tensor *> &,
                const std::vector<const Tensor *> &gy, const std::vector<Tensor *> &gx) const override {
    *gx[0] += (detail::may_take_fast_path() ? 1.25f : 1.f) * *gy[0];
  }
};

TEST_P(GradientCheck, HoldsTheGradientOfTrainingAgainstThePlainOne) {
  Parameter p({3}, {0.3f, -0.7f, 0.9f});
  for (const ElementType type : {ElementType::F32, ElementType::BF16}) {
    const auto loss = [&] {
      const Node x = F::cast(F::parameter<Node>(p), type);
      return F::sin(x.graph().add_operator(std::make_unique<WithWrongFastPath>(), {x})[0]);
    };
    const GradientReport report = check_gradients(loss, {&p});
    EXPECT_FALSE(report.ok()) << report;
    EXPECT_TRUE(report.in_training);
    EXPECT_NEAR(report.analytic / report.numeric, 1.25, 0.02);
  }
}

TEST_P(GradientCheck, TellsRightFromWrongThroughManyKinks) {
  for (const bool in_float : {false, true}) {
    for (u32 seed = 0; seed < 3; ++seed) {
      Parameter w({32, 16}, random_floats(512, seed, -0.25, 0.25)), b({32}, random_floats(32, seed + 10, -0.25, 0.25));
      const auto with_slope = [&](float slope) {
        const auto loss = [&] {
          const Node x = node(Shape({16}, 32), random_floats(512, seed + 20));
          const Node h = F::relu(F::linear(x, F::parameter<Node>(w), slanted(b, slope)));
          return F::batch::mean(F::softmax_cross_entropy(h, random_ids(32, seed, 32), 0));
        };
        return check(in_float, loss, {&w, &b});
      };
      const GradientReport right = with_slope(1), wrong = with_slope(1.08f);
      EXPECT_TRUE(right.ok()) << right;
      EXPECT_FALSE(wrong.ok());
      EXPECT_CONTAINS(text_of(wrong), "DISAGREE");
      EXPECT_CONTAINS(text_of(wrong), "of parameter 1 [32]x1");
    }
  }
}

TEST_P(GradientCheck, NeverPassesAWrongGradientThatRoundingHides) {
  Parameter x({}, {0.7226f});
  for (const bool in_float : {false, true}) {
    for (const float offset : {0.f, 200.f, 1e4f, 1e6f, 1e9f, 1e14f}) {
      for (const float slope : {0.f, 1.28f}) {
        EXPECT_FALSE(check(in_float, [&] { return F::tanh(slanted(x, slope)) + offset; }, {&x}).ok())
            << offset << ", " << slope;
        if (!in_float && offset > 1e6f) continue;  // Even in double this loss is then flat.
        EXPECT_FALSE(check(in_float, [&] { return F::tanh(slanted(x, 1.28f)) + offset - offset; }, {&x}).ok())
            << offset;
      }
    }
  }
}

TEST_P(GradientCheck, NamesTheParameterThatItCouldNotCheck) {
  Parameter steep({2}, {1, 2}), faint({3}, {1, 2, 3});
  const GradientReport report = check(
      true, [&] { return F::sum(F::parameter<Node>(steep), 0) * 1e4f + F::sum(F::parameter<Node>(faint), 0) * 0.02f; },
      {&steep, &faint});
  EXPECT_FALSE(report.ok());
  EXPECT_EQ(report.unchecked, std::vector<std::size_t>{1});
  EXPECT_CONTAINS(text_of(report), "no verdict on parameter 1 [3]x1");
}

TEST_P(GradientCheck, CountsWhatItLeavesOutAtKinks) {
  // At 0 this has the slopes 1 and 2, and `backward` gives `slope`.
  const auto at = [](const Floats &values, float slope) {
    Parameter smooth({}, {1}), p({static_cast<u32>(values.size())}, values);
    const auto loss = [&] {
      const Node x = F::parameter<Node>(p);
      return F::where(F::equal(F::stop_gradient(x), 0), slanted(p, slope), x) + F::relu(x) + F::parameter<Node>(smooth);
    };
    return check(false, loss, {&smooth, &p});
  };
  const GradientReport between = at({0, 0, 1}, 1.5), some = at({0, 1, -1}, 5), all = at({0, 0}, 5);
  EXPECT_TRUE(between.ok()) << between;
  EXPECT_EQ(std::pair(between.checked, between.kinks), std::pair(std::size_t{4}, std::size_t{0}));
  EXPECT_EQ(std::pair(some.checked, some.kinks), std::pair(std::size_t{3}, std::size_t{1}));
  EXPECT_FALSE(all.ok());
  EXPECT_EQ(all.kinks, 2);
  EXPECT_EQ(all.unchecked, std::vector<std::size_t>{1});
}

TEST_P(GradientCheck, PassesGradientsThatVanish) {
  Parameter w({3}, {1, 2, -1}), bias({3}, {0.5, 0.25, 1}), unused({2}, {1, 2});
  const auto loss = [&] {
    const Node x = node(Shape({3}, 5), random_floats(15, 1));
    return F::sin(F::batch::normalize(F::tanh(x * F::parameter<Node>(w)) + F::parameter<Node>(bias)) + x);
  };
  for (const bool in_float : {false, true}) {
    const GradientReport report = check(in_float, loss, {&w, &bias, &unused});
    EXPECT_TRUE(report.ok()) << report;
  }
}

}  // namespace
}  // namespace primitiv::test
