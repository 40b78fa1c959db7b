// Every differentiable function to the fourth order, at 0, at its kinks and far out, against make_derivatives.py.
#include <fmt/format.h>

#include <deque>
#include <span>

#include "test/nn/recorded.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Derivatives);

constexpr u32 ORDERS = 4;

struct Case {
  std::string name;
  std::function<Node(const Nodes &)> on_nodes;
  std::function<Tensor(const Tensors &)> on_tensors;
};

template <typename Generic>
Case make_case(const std::string &name, const Generic &generic) {
  return {name, generic, generic};
}

#define CASE(name, ...) make_case(name, [=]<typename Var>(const std::vector<Var> &x) -> Var { return __VA_ARGS__; })
#define UNARY(name) CASE(#name, F::name(x[0]))
#define BINARY(name) CASE(#name, F::name(x[0], x[1]))

/// The sum of the elements of all parts, with the script's weights for that order.
template <typename Var>
Var weighted_sum(const std::vector<Var> &parts, u32 order) {
  std::vector<Var> sums;
  u32 position = 0;
  for (const Var &part : parts) {
    Floats weights(part.shape().size());
    for (float &weight : weights) weight = 0.5f + static_cast<float>((position++ * 2 + order) % 5) / 4;
    sums.push_back(F::batch::sum(F::sum(F::flatten(part * F::input<Var>(part.shape(), weights)), 0)));
  }
  return F::sum(sums);
}

/// Where no finite derivative exists, NaN may stand for an infinity, and the reverse.
testing::AssertionResult agree(const Floats &actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the sizes differ";
  std::string misses;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const float a = actual[i], e = expected[i];
    const bool agrees = std::isfinite(e) ? std::abs(a - e) <= PYTORCH_TOLERANCE * std::max(1.f, std::abs(e))
                                         : !std::isfinite(a) && a != -e;
    if (!agrees) misses += fmt::format(" element {} is {}, not {};", i, a, e);
  }
  return misses.empty() ? testing::AssertionSuccess() : testing::AssertionFailure() << misses;
}

/// Its last argument is a scalar, whose gradient is the weighted sum of `f` of the others. So the derivatives of `f`
/// come from a trace of its form on Tensors, and not from its backward function.
class CallsInBackward : public Operator {
 public:
  explicit CallsInBackward(std::function<Tensor(const Tensors &)> f) : f_(std::move(f)) {}
  std::string name() const override { return "calls_in_backward"; }
  u32 num_arguments() const override { return NONZERO; }
  u32 num_returns() const override { return 1; }
  bool has_inner_values() const override { return false; }
  void forward_shape(const std::vector<const Shape *> &, const std::vector<Shape *> &y) const override { *y[0] = {}; }
  void forward(const std::vector<const Tensor *> &x, const std::vector<Tensor *> &y) const override {
    *y[0] = *x.back();
  }
  void backward(const std::vector<const Tensor *> &x, const std::vector<const Tensor *> &,
                const std::vector<const Tensor *> &, const std::vector<Tensor *> &gx) const override {
    Tensors arguments;
    for (std::size_t i = 0; i + 1 < x.size(); ++i) arguments.push_back(*x[i]);
    *gx.back() += weighted_sum<Tensor>({f_(arguments)}, 0);
  }

 private:
  std::function<Tensor(const Tensors &)> f_;
};

Node through_an_operator(const Case &tested, Nodes x) {
  x.push_back(F::zeros<Node>({}));
  return F::grad(Graph::get_default().add_operator(std::make_unique<CallsInBackward>(tested.on_tensors), x)[0],
                 x.back());
}

/// Checks each order from `grad` and, if `also_backward`, from `backward`. `total` gives the weighted sum of the
/// result.
void expect_orders(const Recorded &recorded, const std::string &name, const std::function<Node(const Nodes &)> &total,
                   bool also_backward) {
  std::deque<Variable> variables;
  Nodes x;
  for (const std::size_t count = recorded.argument_shapes(name).size(); x.size() < count;) {
    const Array given = recorded.at(name + ".x" + std::to_string(x.size()));
    x.push_back(variables.emplace_back(given.shape, given.values)());
  }
  // All orders are read at the end, so that a device compiles their kernels together.
  std::vector<std::pair<u32, Tensors>> results;
  Node y = total(x);
  for (u32 order = 1; order <= ORDERS; ++order) {
    const Nodes gradients = F::grad(y, x);
    results.emplace_back(order, Tensors());
    for (const Node &gradient : gradients) results.back().second.push_back(gradient.value());
    if (also_backward) {
      // The second term gives every parameter a path, even if the derivative before is a constant.
      (y + 0 * F::batch::sum(F::sum(F::flatten(x[0]), 0))).backward();
      results.emplace_back(order, Tensors());
      for (Variable &variable : variables) {
        results.back().second.push_back(variable.parameter().gradient());
        variable.parameter().reset_gradient();
      }
    }
    y = weighted_sum(gradients, order);
  }
  Graph::get_default().clear();

  const Array expected = recorded.at(name + ".derivatives");
  const std::size_t length = expected.shape.volume();
  for (const auto &[order, parts] : results) {
    Floats row;
    for (const Tensor &part : parts) std::ranges::copy(part.to_vector(), std::back_inserter(row));
    EXPECT_TRUE(agree(row, std::span(expected.values).subspan((order - 1) * length, length)))
        << name << ", order " << order;
  }
}

// The two further ways to a derivative differ only in what they record, so one device is enough for them.
void expect_derivatives(const std::vector<Case> &cases) {
  const Recorded recorded("derivatives");
  const bool is_reference = Device::get_default().type() == DeviceType::NAIVE;
  for (const Case &tested : cases) {
    const auto directly = [&](const Nodes &x) { return weighted_sum<Node>({tested.on_nodes(x)}, 0); };
    expect_orders(recorded, tested.name, directly, is_reference);
    if (!is_reference) continue;
    SCOPED_TRACE("within an Operator's backward function");
    expect_orders(
        recorded, tested.name, [&](const Nodes &x) { return through_an_operator(tested, x); }, false);
  }
}

TEST_P(Derivatives, OfActivations) {
  expect_derivatives({
      UNARY(positive),
      UNARY(negative),
      UNARY(abs),
      UNARY(tanh),
      UNARY(sigmoid),
      UNARY(softplus),
      UNARY(erf),
      UNARY(relu),
      UNARY(lrelu),
      CASE("prelu", F::prelu(x[0], -2)),
      CASE("elu", F::elu(x[0], 2)),
      UNARY(selu),
      UNARY(gelu),
      UNARY(gelu_tanh),
      UNARY(silu),
      CASE("clamp", F::clamp(x[0], -1, 0.5)),
  });
}

TEST_P(Derivatives, OfOtherElementwiseFunctions) {
  expect_derivatives({
      UNARY(sqrt),
      UNARY(rsqrt),
      UNARY(exp),
      UNARY(expm1),
      UNARY(log),
      UNARY(log1p),
      UNARY(sin),
      UNARY(cos),
      UNARY(tan),
      BINARY(add),
      BINARY(subtract),
      BINARY(multiply),
      BINARY(divide),
      BINARY(maximum),
      BINARY(minimum),
      CASE("reciprocal", 3 / x[0]),
      CASE("where", F::where(F::greater(x[0], 0), x[0] * x[1], F::sin(x[1]))),
      CASE("floor_sign", x[0] * F::clamp(F::floor(x[0]) + F::sign(x[0]), -3, 3)),
      CASE("stop_gradient", F::sin(x[0]) * F::stop_gradient(x[0])),
      CASE("identities", F::sin(F::dropout(F::cast(F::copy(x[0]), ElementType::F32), 0, true))),
  });
}

TEST_P(Derivatives, OfPowers) {
  std::vector<Case> cases{
      BINARY(pow),
      CASE("pow_to_0", F::pow(x[0], x[1])),
      CASE("pow_of_2", F::pow(2, x[0])),
      CASE("pow_of_0", F::pow(0, x[0])),
      CASE("polynomial", F::pown(x[0], 0) + F::pown(x[0], 1) + F::pow(x[0], 2) + F::pown(x[0], 3) + F::pow(x[0], 4)),
  };
  for (const int k : {0, 1, 2, 3, -1, -2, -30}) cases.push_back(CASE(fmt::format("pown({})", k), F::pown(x[0], k)));
  for (const float k : {0.f, 1.f, 2.f, 3.f, -1.f, -2.f, 0.5f, 2.5f})
    cases.push_back(CASE(fmt::format("pow({})", k), F::pow(x[0], k)));
  expect_derivatives(cases);
}

template <typename Var>
Var entropy_by_where(const Var &logits) {
  const Var terms = F::softmax(logits, 0) * F::log_softmax(logits, 0);
  return -F::sum(F::where(F::greater(logits, -INF), terms, 0), 0);
}

TEST_P(Derivatives, OfSoftmaxWithAndWithoutAMask) {
  for (const std::string suffix : {"", "_masked"}) {
    expect_derivatives({
        CASE("softmax" + suffix, F::softmax(x[0], 0)),
        CASE("log_softmax" + suffix, F::log_softmax(x[0], 0)),
        CASE("logsumexp" + suffix, F::logsumexp(x[0], 0)),
        CASE("entropy" + suffix, F::softmax_cross_entropy(x[0], F::softmax(x[0], 0), 0)),
        CASE("entropy_where" + suffix, entropy_by_where(x[0])),
        CASE("softmax_cross_entropy_ids" + suffix, F::softmax_cross_entropy(x[0], Ids{0}, 0)),
        CASE("max" + suffix, F::pown(F::max(x[0], 0), 3)),
    });
  }
}

TEST_P(Derivatives, OfReductionsAndLosses) {
  expect_derivatives({
      CASE("min", F::pown(F::min(x[0], 0), 3)),
      CASE("sum_mean", F::sin(F::sum(x[0], 0)) + F::pown(F::mean(x[0], 0), 2)),
      CASE("cumsum", F::sin(F::cumsum(x[0], 0))),
      CASE("sort", F::sin(F::sort(x[0], 0).values)),
      CASE("topk", F::sin(F::topk(x[0], 2, 0).values)),
      CASE("softmax_cross_entropy", F::softmax_cross_entropy(x[0], x[1], 0)),
      CASE("cross_entropy",
           F::cross_entropy(x[0], Ids{0, 1, 2, 1, 0}, 0, {.class_weights = {1, 0.5, 2}, .label_smoothing = 0.25})),
      CASE("ignored_rows", F::sequence_cross_entropy(x[0], {0, 9, 9, 1}, 9)),
      CASE("ignored_rows", F::cross_entropy(x[0], Ids{0, 9, 9, 1}, 0, {.ignored = 9})),
      BINARY(mean_squared_error),
      CASE("huber_loss", F::huber_loss(x[0], x[1], 2)),
      BINARY(sigmoid_cross_entropy),
  });
}

template <typename Var>
Var of_moments(const F::Moments<Var> &moments) {
  return F::sin(moments.mean) + moments.variance;
}

TEST_P(Derivatives, OfNormalizations) {
  expect_derivatives({
      CASE("layer_norm", F::layer_norm(x[0], x[1], x[2], 0.25)),
      CASE("rms_norm", F::rms_norm(x[0], x[1], 0.25)),
      CASE("group_norm", F::group_norm(x[0], 5, x[1], x[2], 0.25)),
      CASE("batch_norm", F::batch_norm(x[0], x[1], x[2], 1, 0.25)),
      CASE("batch_norm_of_samples", F::batch_norm(x[0], x[1], x[2], 0, 0.25)),
      CASE("batch_moments", of_moments(F::batch_moments(x[0], 1))),
      CASE("batch_normalize", F::batch::normalize(x[0])),
  });
}

TEST_P(Derivatives, OfAttention) {
  const Floats gaps{1, 0, 1, 0, 0, 0, 0, 1, 0};
  expect_derivatives({
      CASE("attention_causal", F::attention(x[0], x[1], x[2], {.causal = true})),
      CASE("attention_masked", F::attention(x[0], x[1], x[2], {}, F::input<Var>({3, 3}, gaps))),
      CASE("attention_biased", F::attention(x[0], x[1], x[2], {}, {}, x[3])),
      CASE("rotary", F::sin(F::rotary(x[0], 1, 1))),
  });
}

template <typename Var>
Var rearranged(const Var &x) {
  const Var joined = F::concat({F::slice(x, 1, 1, 3), x}, 1);
  return F::pad(F::tril(F::transpose(F::flip(joined, 0))), 0, 1, 0);
}

// The sine gives these linear functions higher derivatives.
TEST_P(Derivatives, OfProductsPoolingAndIndexing) {
  expect_derivatives({
      CASE("matmul", F::sin(F::matmul(F::transpose(x[0]), x[1]))),
      CASE("batched_matmul", F::sin(F::batched_matmul(F::permute_dims(x[0], {1, 0}), x[1]))),
      CASE("einsum", F::sin(F::einsum("ki,kj->ij", x[0], x[1]))),
      CASE("linear", F::sin(F::linear(x[0], F::transpose(x[1]), x[2]))),
      CASE("conv2d", F::sin(F::conv2d(x[0], x[1], {.padding = 1}))),
      CASE("conv_transpose2d", F::sin(F::conv_transpose2d(x[0], x[1], {.stride = 2}))),
      CASE("max_pool", F::sin(F::max_pool2d(x[0], 2, 2, 1, 1, 1, 1))),
      CASE("max_pool_tiles", F::sin(F::max_pool(x[0], {2, 3}))),
      CASE("avg_pool", F::sin(F::avg_pool2d(x[0], 2, 2, 1, 1, 1, 1))),
      CASE("adaptive_max_pool", F::sin(F::adaptive_max_pool(x[0], {3, 3}))),
      CASE("adaptive_avg_pool", F::sin(F::adaptive_avg_pool(x[0], {3, 2}))),
      CASE("resize", F::sin(F::resize(x[0], 2, 6))),
      CASE("rearrangements", F::sin(rearranged(x[0]))),
      CASE("lookups", F::sin(F::embedding(x[0], Ids{2, 0, 2}, 3) * F::pick(x[0], {1}, 1))),
      CASE("scatter_add", F::sin(F::scatter_add(x[0], F::input_ids<Var>({1, 3}, {1, 0, 1}), 1, 2))),
  });
}

}  // namespace
}  // namespace primitiv::test
