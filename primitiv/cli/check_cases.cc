// The programs of `primitiv check`. Sizes are odd, so that the kernels' edge handling runs. A function with a kink
// reads input data directly, so that earlier rounding cannot move an element across the kink.
#include "primitiv/cli/check_cases.h"

#include <deque>

#include "primitiv/primitiv.h"

namespace primitiv::cli {

namespace F = functions;
using u32 = std::uint32_t;

/// Supplies a program's data, and collects what it computes.
class CaseContext {
 public:
  /// Random numbers in (-1, 1) whose gradient is compared.
  Node data(const Shape &shape) {
    const Shape flat = shape.has_batch() ? shape.resize_batch(1).resize_dim(shape.depth(), shape.batch()) : shape;
    Node all = F::parameter<Node>(parameters.emplace_back(flat, numbers(shape.size())));
    if (!shape.has_batch()) return all;
    std::vector<u32> samples(shape.batch());
    std::iota(samples.begin(), samples.end(), 0);
    return F::pick(all, samples, shape.depth());
  }

  std::vector<u32> ids(u32 count, u32 bound) {
    std::vector<u32> drawn(count);
    for (u32 &id : drawn) id = random_() % bound;
    return drawn;
  }

  /// Compares each value, and sends a random gradient back through it.
  void compare(std::initializer_list<Node> nodes) {
    for (const Node &y : nodes) {
      results.push_back(y.graph().forward(y));
      (y * F::input<Node>(y.shape(), numbers(y.shape().size()))).backward();
    }
  }

  std::deque<Parameter> parameters;
  std::vector<Tensor> results;

 private:
  std::vector<float> numbers(u32 count) {
    std::vector<float> drawn(count);
    for (float &number : drawn) number = (static_cast<float>(random_() >> 9) + 0.5f) * 0x1p-22f - 1;
    return drawn;
  }

  std::mt19937 random_;
};

namespace {

void elementwise(CaseContext &e) {
  const Node x = 3 * e.data({1028}), p = 1.5f + e.data({1028}), y = e.data({1001});
  e.compare({F::tanh(x), F::sigmoid(x), F::softplus(x), F::gelu(x), F::exp(x), F::sin(x) * F::cos(x), F::log(p),
             F::sqrt(p), F::pow(p, x), x / p, F::tan(y), F::elu(y, 1), F::abs(y) + F::relu(y)});
}

void special_values(CaseContext &e) {
  const std::vector<float> values = {0, 1, -1, 100, -100, INFINITY, -INFINITY, NAN};
  const Tensor x = F::input<Tensor>({8}, values), masked = F::input<Tensor>({3, 2}, {0, -INFINITY, 0, 1e3f, 1e3f, 0});
  e.results = {F::relu(x), F::tanh(x),       F::sigmoid(x), F::exp(-F::abs(x)),   F::log(x),
               F::sqrt(x), F::maximum(x, 1), F::max(x, 0),  F::softmax(masked, 0)};
}

void random_numbers(CaseContext &e) {
  e.results = {F::random::uniform<Tensor>({4099}, 0, 1), F::random::normal<Tensor>({4099}, 0, 1)};
  e.compare({F::dropout(e.data({68, 33}), 0.3f, true)});
}

void rearranging(CaseContext &e) {
  const Node x = e.data({37, 20, 3});
  e.compare({F::permute_dims(x, {1, 2, 0}), F::concat({F::flip(x, 0), F::slice(x, 1, 3, 8)}, 1),
             F::broadcast(e.data({37, 1, 3}), 1, 20) * x});
}

void reductions(CaseContext &e) {
  e.compare({F::sum(e.data({257, 9}), 0), F::sum(e.data({37, 1000}), 1), F::max(e.data({70001, 2}), 0)});
}

void softmax(CaseContext &e) {
  e.compare(
      {F::softmax_cross_entropy(5 * e.data(Shape({10}, 50)), e.ids(50, 10), 0), F::log_softmax(e.data({3001, 5}), 0)});
}

void lookups(CaseContext &e) {
  e.compare({F::embedding(e.data({33, 7}), e.ids(300, 7), 5)});
  e.results.push_back(F::topk(F::parameter<Tensor>(e.parameters[0]), 2, 0).indices);
}

void ordered_sums(CaseContext &e) {
  Device::get_default().set_deterministic(true);
  e.compare({F::embedding(e.data({33, 7}), e.ids(300, 7), 5)});
}

void normalization(CaseContext &e) {
  e.compare({F::layer_norm(e.data({100, 21}), e.data({100}), e.data({100})),
             F::batch_norm(e.data({9, 7, 5, 6}), e.data({5}), e.data({5}), 2)});
}

void products(CaseContext &e) {
  e.compare({F::tanh(0.1f * F::matmul(e.data({131, 259}), e.data({259, 67})) + e.data({131, 67}))});
}

void large_products(CaseContext &e) { e.compare({F::matmul(e.data({768, 260}), e.data({260, 512}))}); }

void thin_products(CaseContext &e) {
  e.results.push_back(Graph::get_default().forward(F::matmul(e.data({10, 5003}), e.data({5003, 3}))));
}

void convolution(CaseContext &e) {
  e.compare({F::conv2d(e.data(Shape({13, 11, 5}, 3)), e.data({3, 2, 5, 7}), 1, 0, 2, 1, 1, 2)});
}

void pooling(CaseContext &e) {
  const Node x = e.data({13, 10, 6});
  e.compare({F::max_pool2d(x, 3, 2, 1, 0, 2, 2), F::avg_pool2d(x, 2, 2, 0, 0, 2, 2)});
}

void attention(CaseContext &e) {
  e.compare({F::attention(e.data({32, 19}), e.data({32, 19}), e.data({32, 19}), {.heads = 2, .causal = true})});
}

void optimizer(CaseContext &e) {
  const Node loss = F::sum(F::exp(e.data({5000})), 0) + F::sum(F::exp(e.data({7})), 0);
  optimizers::Adam adam(0.1f);
  adam.set_gradient_clipping(1);
  for (Parameter &parameter : e.parameters) adam.add(parameter);
  loss.backward();
  adam.update();
  for (const Parameter &parameter : e.parameters) e.results.push_back(parameter.value());
}

constexpr CheckCase CASES[] = {{"elementwise", elementwise},
                               {"special-values", special_values},
                               {"random", random_numbers},
                               {"rearranging", rearranging},
                               {"reductions", reductions},
                               {"softmax", softmax},
                               {"lookups", lookups},
                               {"deterministic", ordered_sums},
                               {"normalization", normalization},
                               {"products", products},
                               {"large-products", large_products},
                               {"thin-products", thin_products},
                               {"convolution", convolution},
                               {"pooling", pooling},
                               {"attention", attention},
                               {"optimizer", optimizer},
                               {"tf32x3", large_products, Precision::TF32X3},
                               // Operands keep 10 bits.
                               {"tf32", large_products, Precision::TF32, 1e-2},
                               {"bf16", large_products, Precision::BF16, 1e-2}};

}  // namespace

std::span<const CheckCase> check_cases() { return CASES; }

std::vector<std::vector<float>> CheckCase::run(Device &device) const {
  Device::set_default(device);
  device.set_seed(1);
  device.set_precision(precision);
  device.set_deterministic(false);
  CaseContext experiment;
  {
    Graph graph;
    const Graph::Scope scope(graph);
    program(experiment);
  }
  for (const Parameter &parameter : experiment.parameters) experiment.results.push_back(parameter.gradient());
  std::vector<std::vector<float>> arrays;
  arrays.reserve(experiment.results.size());
  for (const Tensor &result : experiment.results) arrays.push_back(result.to_vector());
  return arrays;
}

}  // namespace primitiv::cli
