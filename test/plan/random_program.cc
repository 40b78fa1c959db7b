#include "test/plan/random_program.h"

#include <deque>
#include <functional>

#include "primitiv/primitiv.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;

constexpr u32 MOST_ELEMENTS = 6000;

/// Every choice depends on the seed and on shapes alone, so all devices get the same program. Values are kept moderate,
/// and what has a kink is fed with exactly computed numbers, so that rounding cannot change a result by much.
class RandomProgram {
 public:
  RandomProgram(Device &device, u32 seed) : random_(seed) {
    Device::set_default(device);
    device.set_seed(seed);
    device.set_deterministic(seed % 2 == 0);
    const Graph::Scope scope(graph_);
    const u32 structure = random_();
    for (int step = 0; step < 2; ++step) {
      batch_ = size();
      if (seed % 3 == 0) random_.seed(structure);
      run_step();
    }
    for (Parameter &parameter : parameters_) read("parameter", parameter.value().to_vector());
    if (carried_.valid()) read("carried", carried_.to_vector());
    device.set_deterministic(false);
  }

  std::vector<Floats> readings;
  std::string text;

 private:
  u32 below(u32 bound) { return random_() % bound; }
  u32 size() { return std::array<u32, 10>{1, 2, 3, 4, 4, 5, 8, 12, 17, 33}[below(10)]; }
  Ids ids(u32 count, u32 bound) { return random_ids(count, random_(), bound); }
  Node any() { return nodes_[nodes_.size() - 1 - below(std::min<u32>(nodes_.size(), 5))]; }

  void read(const std::string &what, Floats values) {
    text += "reading " + std::to_string(readings.size()) + ": " + what + "\n";
    readings.push_back(std::move(values));
  }

  Node input(const Shape &shape) { return F::input<Node>(shape, random_floats(shape.size(), random_())); }

  Node parameter(const Shape &dims) {
    const Shape shape = dims.resize_batch(1);
    for (Parameter &known : parameters_) {
      if (known.shape() == shape && below(4) > 0) return F::parameter<Node>(known);
    }
    optimizer_.add(parameters_.emplace_back(shape, random_floats(shape.size(), random_())));
    return F::parameter<Node>(parameters_.back());
  }

  /// An operand that fits `x`: an earlier node if there is one.
  Node partner(const Node &x) {
    for (u32 tries = 0; tries < 6; ++tries) {
      Node other = nodes_[below(nodes_.size())];
      if (other.shape().has_same_dims(x.shape()) && other.shape().has_compatible_batch(x.shape())) return other;
    }
    return below(2) == 0 ? parameter(x.shape()) : input(x.shape());
  }

  /// Multiples of 1/8, with ties, that still carry x's gradient.
  Node exact(const Node &x) {
    Floats values = random_floats(x.shape().size(), random_());
    for (float &value : values) value = std::round(value * 8) / 8;
    return F::input<Node>(x.shape(), values) + (x - F::stop_gradient(x));
  }

  Node as_matrix(const Node &x) { return F::reshape(x, {x.shape()[0], x.shape().volume() / x.shape()[0]}); }
  Node as_image(const Node &x) {
    const Shape s = x.shape();
    return F::reshape(x, {s[0], s[1], s.volume() / s[0] / s[1]});
  }

  Node recur(const Node &x) {
    const u32 width = 4 * size();
    const Node w = parameter({2 * width, width + x.shape().volume()}), out = parameter({40, width});
    Node h = F::zeros<Node>({width});
    std::vector<Node> outputs;
    for (u32 t = 2 + below(3); t > 0; --t) {
      const Node joined = F::concat({F::flatten(x) * (0.1f * static_cast<float>(t)), h}, 0);
      const std::vector<Node> gates = F::split(0.1f * F::matmul(w, joined) + parameter({2 * width}), 0, 2);
      h = F::sigmoid(gates[0]) * F::tanh(gates[1]);
      outputs.push_back(F::tanh(F::matmul(out, h)));
    }
    return F::mean(outputs);
  }

  Node attend(const Node &x) {
    const std::vector<Node> qkv = F::split(F::tanh(F::matmul(parameter({48, x.shape()[0]}), x)), 0, 3);
    if (x.shape()[1] > 40) return qkv[0];
    return F::attention(qkv[0], qkv[1], qkv[2], {.heads = 2, .causal = below(2) == 0});
  }

  Node convolve(const Node &image) {
    const Shape s = image.shape();
    const u32 p0 = below(3), p1 = below(3), d0 = 1 + below(2);
    const u32 k0 = 1 + below(std::min(3U, (s[0] + 2 * p0 - 1) / d0 + 1)), k1 = 1 + below(std::min(3U, s[1] + 2 * p1));
    const Shape kernels({k0, k1, s[2], 1 + below(5)}, s.batch());
    const Node w = below(4) == 0 ? input(kernels) * parameter({}) : parameter(kernels);
    const u32 s0 = 1 + below(3), s1 = 1 + below(2);
    return F::tanh(0.2f * F::conv2d(image, w, p0, p1, s0, s1, d0, 1));
  }

  Node pool(const Node &image) {
    const u32 w0 = 1 + below(std::min(3U, image.shape()[0])), w1 = 1 + below(std::min(2U, image.shape()[1]));
    const u32 padding = below(w0), stride = below(2) == 0 ? w0 : 1;
    return F::max_pool2d(exact(image), w0, w1, padding, 0, stride, w1);
  }

  void add_node() {
    const Node x = any();
    const Shape s = x.shape();
    const u32 dim = below(s.depth() + 1) % 4, n = s[dim], lower = below(n), upper = lower + 1 + below(n - lower);
    const u32 samples = s.has_batch() ? s.batch() : batch_, count = size();
    const std::vector<std::pair<const char *, std::function<Node()>>> choices{
        {"tanh", [&] { return F::tanh(x); }},
        {"sigmoid", [&] { return F::sigmoid(x); }},
        {"exp", [&] { return F::exp(-x * x); }},
        {"log", [&] { return F::log(1 + F::pown(x, 2)); }},
        {"sqrt", [&] { return F::sqrt(F::softplus(x) + 0.5f); }},
        {"sin", [&] { return F::sin(x) - F::tan(F::cos(x)); }},
        {"pow", [&] { return F::pow(1 + F::sigmoid(x), F::tanh(partner(x))); }},
        {"elu", [&] { return F::elu(x, 1); }},
        {"kinks", [&] { return F::relu(exact(x)); }},
        {"abs", [&] { return F::lrelu(F::abs(exact(x)) - 0.5f); }},
        {"add", [&] { return x + partner(x); }},
        {"subtract", [&] { return partner(x) - x; }},
        {"multiply", [&] { return F::tanh(x) * partner(x); }},
        {"divide", [&] { return x / (2 + F::cos(partner(x))); }},
        {"scale", [&] { return x * input(Shape({}, samples)); }},
        {"dropout", [&] { return F::dropout(x, 0.25f, true); }},
        {"noise", [&] { return x + F::random::normal<Node>(s, 0, 0.1f); }},
        {"mean", [&] { return F::mean(x, dim); }},
        {"max", [&] { return lower % 2 == 0 ? F::max(exact(x), dim) : F::min(exact(x), dim); }},
        {"center", [&] { return x - F::broadcast(F::mean(x, dim), dim, n); }},
        {"logsumexp", [&] { return F::logsumexp(x, dim); }},
        {"softmax", [&] { return F::softmax(x, dim); }},
        {"log_softmax", [&] { return F::log_softmax(x, dim); }},
        {"cross_entropy", [&] { return F::softmax_cross_entropy(x, ids(samples, n), dim); }},
        {"soft_entropy", [&] { return F::softmax_cross_entropy(x, F::softmax(partner(x), dim), dim); }},
        {"pick", [&] { return F::pick(x, ids(lower % 2 == 0 ? samples : 1, n), dim); }},
        {"slice", [&] { return F::slice(x, dim, lower, upper); }},
        {"concat",
         [&] {
           return F::concat({x, F::slice(partner(x), dim, lower, upper), x}, dim);
         }},
        {"stack",
         [&] {
           return F::concat({partner(x), F::sin(x)}, dim);
         }},
        {"flip", [&] { return F::flip(x, dim); }},
        {"transpose", [&] { return F::transpose(as_matrix(x)); }},
        {"permute",
         [&] {
           return F::permute_dims(as_image(x), lower % 2 == 0 ? Ids{0, 2, 1} : Ids{2, 0, 1});
         }},
        {"heads",
         [&] {
           return F::flatten(F::permute_dims(
               F::reshape(F::tanh(F::matmul(parameter({24, s[0]}), as_matrix(x))), {8, 3, s.volume() / s[0]}),
               {0, 2, 1}));
         }},
        {"gelu", [&] { return F::gelu(x) + F::silu(x) * F::gelu_tanh(x); }},
        {"layer_norm", [&] { return F::layer_norm(x, parameter({s[0]}), parameter({s[0]}), 0.5f); }},
        {"batch_norm",
         [&] { return F::batch_norm(x, parameter({n}), parameter({n}), F::batch_moments(x, dim), dim, 0.5f); }},
        {"attention", [&] { return attend(as_matrix(x)); }},
        {"avg_pool2d",
         [&] {
           return F::avg_pool2d(as_image(x), std::min(s[0], 2U), 1, lower % 2 * (s[0] > 1), 0, 1 + upper % 2, 1);
         }},
        {"flatten", [&] { return F::flatten(x); }},
        {"batch::mean", [&] { return F::batch::mean(x); }},
        {"batch::pick", [&] { return F::batch::pick(x, ids(batch_, s.batch())); }},
        {"batch::slice", [&] { return F::batch::slice(x, s.batch() / 2, s.batch()); }},
        {"batch::concat",
         [&] {
           return F::batch::concat({F::batch::slice(x, 0, 1), x});
         }},
        {"weight",
         [&] {
           return F::tanh(0.3f * F::matmul(parameter({count, s[0]}), as_matrix(x)));
         }},
        {"right weight",
         [&] {
           return F::tanh(0.3f * F::matmul(as_matrix(x), parameter({s.volume() / s[0], count})));
         }},
        {"gram",
         [&] { return F::tanh(0.1f * F::matmul(F::slice(as_matrix(x), 0, 0, 1), F::transpose(as_matrix(x)))); }},
        {"recur", [&] { return recur(x); }},
        {"conv2d", [&] { return convolve(as_image(x)); }},
        {"max_pool2d", [&] { return pool(as_image(x)); }},
        {"input",
         [&] {
           return input(Shape({count, 1 + lower, 1 + upper % 3}, batch_));
         }},
    };
    const auto &[name, make] = choices[below(choices.size())];
    const Node y = make();
    if (y.shape().size() > MOST_ELEMENTS || y.shape().volume() > MOST_ELEMENTS / 8) return;
    text += "n" + std::to_string(y.operator_id()) + " = " + name + "(n" + std::to_string(x.operator_id()) + ", dim " +
            std::to_string(dim) + ") " + y.shape().to_string() + "\n";
    nodes_.push_back(y);
  }

  static Node total(const Node &x) { return F::batch::mean(F::mean(F::flatten(F::sin(x)), 0)); }

  void run_step() {
    const Shape first({size(), 1 + below(8), 1 + below(2)}, batch_);
    nodes_ = {parameter(first), input(first)};
    for (u32 count = 4 + below(20); count > 0; --count) {
      add_node();
      if (below(12) == 0) read("a node", any().to_vector());
      if (below(4) == 0 && nodes_.size() > 3) nodes_.erase(nodes_.begin() + below(nodes_.size() - 1));
    }
    std::vector<Node> terms;
    for (const Node &node : nodes_) terms.push_back(total(node));
    const Node loss = F::sum(terms), kept = any();
    nodes_.clear();
    if (below(3) == 0) read("the loss before backward", loss.to_vector());
    if (below(3) > 0) optimizer_.reset_gradients();
    loss.backward();
    if (below(4) == 0) total(kept).backward();
    if (below(2) == 0) {
      Tensor state = graph_.forward(kept);
      if (carried_.valid() && carried_.shape() == state.shape()) state += carried_;
      carried_ = state *= 0.5f;
    }
    optimizer_.update();
    if (below(4) == 0) read("a node after the update", kept.to_vector());
    graph_.clear();
    if (below(2) == 0) read("a gradient", parameters_[below(parameters_.size())].gradient().to_vector());
  }

  std::mt19937 random_;
  Graph graph_;
  std::deque<Parameter> parameters_;
  optimizers::MomentumSGD optimizer_{0.25f};
  std::vector<Node> nodes_;
  Tensor carried_;
  u32 batch_ = 1;
};

}  // namespace

::testing::AssertionResult agrees_with_naive(Device &device, u32 seed) {
  const RandomProgram expected(shared_device("naive"), seed), actual(device, seed);
  for (std::size_t i = 0; i < expected.readings.size(); ++i) {
    if (auto result = near(actual.readings[i], expected.readings[i], 2e-4); !result) {
      return result << "\nin reading " << i << " of the program with seed " << seed << ":\n" << expected.text;
    }
  }
  return ::testing::AssertionSuccess();
}

u32 program_count(u32 usual) {
  const char *asked = std::getenv("PRIMITIV_TEST_PROGRAMS");
  return asked != nullptr ? std::stoul(asked) : usual;
}

}  // namespace primitiv::test
