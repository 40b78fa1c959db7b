// Builds the graph of a random program from a table of calls.
#include "test/plan/random_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "primitiv/devices/naive/device.h"
#include "primitiv/functions/functions.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;
using Ids = std::vector<u32>;

std::string name_of(const Node &x) { return "n" + std::to_string(x.operator_id()) + x.shape().to_string(); }

Node matrix(const Node &x) { return F::reshape(x, {x.shape()[0], x.shape().volume() / x.shape()[0]}); }

Node image(const Node &x) {
  const Shape s = x.shape();
  return F::reshape(x, {s[0], s[1], s.volume() / s[0] / s[1]});
}

/// Brings a sum of `terms` terms back within (-1, 1) without flattening it.
Node squash(const Node &x, u32 terms) {
  const u32 divisor = 1 + terms / 8;
  return F::tanh(x / static_cast<float>(divisor));
}

Device &other_device() {
  static devices::Naive device;
  return device;
}

}  // namespace

/// One call on `x`, with arguments that fit it.
struct RandomGraph::Call {
  RandomGraph &graph;
  const Node x = graph.any();
  const Shape s = x.shape();
  const u32 dim = graph.choices_.below(s.depth() + 1) % 5, n = s[dim];
  const u32 lower = graph.sizes_.below(n), upper = lower + 1 + graph.sizes_.below(n - lower), count = graph.size();
  const u32 samples = s.has_batch() ? s.batch() : graph.batch_;
  const float k = 0.25f * static_cast<float>(1 + graph.data_.below(6));

  struct Row {
    const char *text;
    Node (*make)(Call &);
  };
  static const std::vector<Row> &rows();

  u32 below(u32 bound) {
    const u32 drawn = graph.choices_.below(bound);
    graph.text += " " + std::to_string(drawn);
    return drawn;
  }
  bool either() { return below(2) == 1; }
  Node input(const Shape &shape) { return graph.input(shape); }
  Node parameter(const Shape &dims) { return graph.parameter(dims); }
  Node maybe(const Shape &dims) { return below(3) > 0 ? parameter(dims) : Node(); }
  Shape leading() { return either() ? Shape({s[0]}) : Shape({s[0], s[1]}); }
  int diagonal() { return static_cast<int>(below(5)) - 2; }

  Ids ids(u32 length, u32 bound) {
    Ids drawn(length);
    for (u32 &id : drawn) id = graph.data_.below(bound);
    return drawn;
  }

  u32 divisor(u32 size) {
    u32 parts = 1 + below(4);
    while (size % parts != 0) --parts;
    return parts;
  }

  /// An operand with the dims of `x` and a batch that fits: an earlier node if there is one.
  Node partner() {
    for (u32 tries = 0; tries < 6; ++tries) {
      Node other = graph.nodes_[graph.choices_.below(graph.nodes_.size())];
      if (!other.shape().has_same_dims(s) || !other.shape().has_compatible_batch(s)) continue;
      graph.text += " " + name_of(other);
      return other;
    }
    return either() ? parameter(s) : input(s.resize_batch(samples));
  }

  /// The same, or at times a scalar.
  Node operand() { return below(4) > 0 ? partner() : either() ? parameter({}) : input(Shape({}, samples)); }

  /// Multiples of 1/8, with ties, that carry the gradient of `y`.
  Node exact(const Node &y) {
    std::vector<float> values = graph.floats(y.shape().size());
    for (float &value : values) value = std::round(value * 8) / 8;
    return F::input<Node>(y.shape(), values) + (y - F::stop_gradient(y));
  }

  Node indices(const Shape &shape, u32 bound) {
    const Ids drawn = ids(shape.size(), bound);
    return F::input<Node>(shape, {drawn.begin(), drawn.end()});
  }

  /// It hides a third of the keys, but never all.
  Node mask(const Shape &shape) {
    std::vector<float> shown;
    for (const u32 drawn : ids(shape.size(), 3)) shown.push_back(drawn > 0 ? 1 : 0);
    if (std::ranges::max(shown) == 0) shown.back() = 1;
    return F::input<Node>(shape, shown);
  }

  /// Distinct for each sample, so that a variance over the batch is far from 0.
  Node spread(const Node &y) {
    std::vector<float> steps(y.shape().batch());
    std::iota(steps.begin(), steps.end(), 0.0f);
    return F::sigmoid(y) + 2 * F::input<Node>(Shape({}, y.shape().batch()), steps);
  }

  Node permute() {
    Ids order(std::max(s.depth(), dim + 1));
    std::iota(order.begin(), order.end(), 0);
    for (u32 i = 1; i < order.size(); ++i) std::swap(order[i], order[below(i + 1)]);
    return F::permute_dims(x, order);
  }

  /// Some of the parts in another order, so that gradients arrive for a few slices, and twice for others.
  std::vector<Node> shuffle(const std::vector<Node> &parts) {
    std::vector<Node> chosen;
    for (u32 i = 1 + below(4); i > 0; --i) {
      const Node &part = parts[below(parts.size())];
      chosen.push_back(either() ? part : F::sin(part));
    }
    return chosen;
  }

  Node best() {
    const auto [values, places] = F::topk(exact(x), 1 + below(std::min(n, 3U)), dim);
    return values + F::gather(x, places, dim);
  }

  /// The gradient of a smooth function of `x`, which the loss then differentiates again.
  Node slope() {
    const Node at = F::tanh(x), w = parameter({count, s[0]});
    return F::grad(squash(F::linear(F::softmax(at * at, dim), w), s[0]), at) / static_cast<float>(count);
  }

  Node convolve_in_groups() {
    const u32 rank = 1 + below(3), rest = s.volume() / s.lower_volume(rank), groups = either() ? rest : divisor(rest);
    Ids images, kernels;
    for (u32 i = 0; i < rank; ++i) {
      images.push_back(s[i]);
      kernels.push_back(1 + below(3));
    }
    images.push_back(rest);
    const bool transposed = either();
    kernels.push_back(transposed ? 1 + below(2) : rest / groups);
    kernels.push_back(transposed ? rest : groups * (1 + below(2)));
    using Convolve = Node (*)(const Node &, const Node &, const F::ConvolutionOptions &);
    constexpr Convolve FORMS[] = {F::conv1d,           F::conv2d,           F::conv3d,
                                  F::conv_transpose1d, F::conv_transpose2d, F::conv_transpose3d};
    const F::ConvolutionOptions options{1 + below(2), transposed ? 0 : F::SAME, 1 + below(2), groups};
    return squash(FORMS[rank - 1 + (transposed ? 3 : 0)](F::reshape(x, images), parameter(kernels), options),
                  8 * rest / groups);
  }

  Node recur();
  Node attend();
  Node convolve();
  Node deconvolve();
  Node pool(bool largest);
};

/// One or two layers of gated cells over a few steps. The layers have equal shapes, so they often share weights.
Node RandomGraph::Call::recur() {
  const u32 width = std::min(count, 17U) * (either() ? 4 : 1), layers = 1 + below(2), steps = 2 + below(4);
  const bool joined = either(), looks_up = either(), by_layer = either(), remembers = either();
  const Node source = F::slice(F::flatten(x), 0, 0, std::min(s.volume(), 24U));
  const Node first = parameter({width, source.shape()[0]}), table = parameter({width, 7}), out = parameter({40, width});
  std::vector<Node> weights, recurrent, biases, outputs, flowing;
  std::vector<Node> h(layers, F::zeros<Node>({width})), c(layers, either() ? h[0] : parameter({width}));
  for (u32 layer = 0; layer < layers; ++layer) {
    weights.push_back(parameter({4 * width, joined ? 2 * width : width}));
    recurrent.push_back(parameter({4 * width, width}));
    biases.push_back(parameter({4 * width}));
  }
  for (u32 t = 0; t < steps; ++t) {
    flowing.push_back(looks_up ? F::pick(table, ids(samples, 7), 1) * F::slice(source, 0, 0, 1)
                               : F::tanh(F::matmul(first, source * (0.1f * static_cast<float>(t + 1)))));
  }
  for (u32 cell = 0; cell < layers * steps; ++cell) {
    const u32 layer = by_layer ? cell / steps : cell % layers, t = by_layer ? cell % steps : cell / layers;
    const Node sum = joined ? F::matmul(weights[layer], F::concat({flowing[t], h[layer]}, 0))
                            : F::matmul(weights[layer], flowing[t]) + F::matmul(recurrent[layer], h[layer]);
    const std::vector<Node> gates = F::split(0.25f * sum + biases[layer], 0, 4);
    c[layer] = F::sigmoid(gates[0]) * F::tanh(gates[1]) + F::sigmoid(gates[2]) * c[layer];
    flowing[t] = h[layer] = F::sigmoid(gates[3]) * F::tanh(c[layer]);
    if (layer + 1 == layers) outputs.push_back(F::softmax_cross_entropy(F::matmul(out, h[layer]), ids(samples, 40), 0));
  }
  return F::mean(outputs) * (remembers ? F::concat(flowing, 1) : h[0]) / 4;
}

Node RandomGraph::Call::attend() {
  const u32 heads = 1 + below(3), width = heads * (either() ? 8 : 1 + below(5));
  const Node tokens = F::slice(matrix(x), 1, 0, std::min(s.volume() / s[0], graph.large_ ? 130U : 20U));
  const std::vector<Node> qkv = F::split(squash(F::matmul(parameter({3 * width, s[0]}), tokens), s[0]), 0, 3);
  const u32 keys = tokens.shape()[1], queries = either() ? keys : 1 + lower % keys;
  const F::AttentionOptions options{heads, either(), below(4) == 0 ? 0.25f : 0, either() ? k : 0};
  const Shape masked({keys, either() ? queries : 1, either() ? heads : 1}, either() ? samples : 1);
  const Node values = below(4) > 0 ? qkv[2] : parameter({2 * heads, keys});
  return F::attention(F::slice(qkv[0], 1, 0, queries), qkv[1], values, options, either() ? mask(masked) : Node());
}

Node RandomGraph::Call::convolve() {
  const u32 p0 = below(3), p1 = below(3), s0 = 1 + below(3), s1 = 1 + below(2), d0 = 1 + below(2), d1 = 1 + below(2);
  const u32 k0 = 1 + below(std::min(4U, (s[0] + 2 * p0 - 1) / d0 + 1));
  const u32 k1 = 1 + below(std::min(3U, (s[1] + 2 * p1 - 1) / d1 + 1));
  const Shape kernels({k0, k1, image(x).shape()[2], either() ? 1 + below(5) : std::min(count, 33U)}, s.batch());
  const Node w = below(4) == 0 ? input(kernels) * parameter({}) : parameter(kernels);
  return squash(F::conv2d(image(x), w, p0, p1, s0, s1, d0, d1), kernels.lower_volume(3));
}

Node RandomGraph::Call::deconvolve() {
  const u32 k0 = 1 + below(4), k1 = 1 + below(3), s0 = 1 + below(2), s1 = 1 + below(3), d0 = 1 + below(2);
  const u32 p0 = below((k0 + 1) / 2), p1 = below((k1 + 1) / 2), extra0 = below(s0), extra1 = below(s1);
  const Node w = parameter({k0, k1, 1 + below(3), image(x).shape()[2]});
  return squash(F::conv_transpose2d(image(x), w, p0, p1, s0, s1, d0, 1, extra0, extra1), w.shape()[3]);
}

Node RandomGraph::Call::pool(bool largest) {
  const u32 w0 = 1 + below(std::min(3U, s[0])), w1 = 1 + below(std::min(3U, s[1]));
  const bool tiles = either();
  const u32 p0 = tiles ? 0 : below(w0), p1 = tiles ? 0 : below(w1);
  const u32 s0 = tiles ? w0 : 1 + below(3), s1 = tiles ? w1 : 1 + below(3);
  if (largest) return F::max_pool2d(exact(image(x)), w0, w1, p0, p1, s0, s1);
  return F::avg_pool2d(image(x), w0, w1, p0, p1, s0, s1);
}

const std::vector<RandomGraph::Call::Row> &RandomGraph::Call::rows() {
// clang-format off
#define ROW(...) {#__VA_ARGS__, [](Call &c) -> Node { return __VA_ARGS__; }}
  static const std::vector<Row> all{
      ROW(c.input(Shape({c.count, 1 + c.lower % 9, 1 + c.upper % 3}, c.samples))),
      ROW(c.input(Shape({2, 1 + c.lower % 3, 1, 3, 1 + c.count % 2}))),
      ROW(c.either() ? c.x + F::constant<Node>(c.s, c.k) : F::ones<Node>(c.s) - F::zeros<Node>({}) * c.x),
      ROW(F::matmul(F::identity<Node>(std::min(c.s[0], 40U)), F::slice(matrix(c.x), 0, 0, std::min(c.s[0], 40U)))),
      ROW(c.x + F::random::normal<Node>(c.s, c.k, 0.1f)),
      ROW(c.x * F::random::uniform<Node>(c.s, -c.k, 1) + F::random::bernoulli<Node>(Shape({}, c.samples), 0.5f)),
      ROW(c.x * F::random::log_normal<Node>({}, 0, 0.1f) + F::random::gumbel<Node>(c.s, 0, 0.1f)),
      ROW(F::dropout(c.x, c.k / 4, c.below(4) > 0)),
      ROW(c.either() ? F::copy(+c.x) : F::copy(F::sin(F::copy(c.x, other_device())))),
      ROW(c.x * F::stop_gradient(F::cos(c.x))),

      ROW(F::tanh(c.x)),
      ROW(F::sigmoid(c.x)),
      ROW(F::exp(-c.x * c.x)),
      ROW(F::log(1 + F::pown(c.x, 2))),
      ROW(F::sqrt(F::softplus(c.x) + 0.5f)),
      ROW(F::sin(c.x) - F::tan(F::cos(c.x))),
      ROW(F::erf(c.x) * F::rsqrt(c.k + c.x * c.x)),
      ROW(F::log1p(F::expm1(F::sigmoid(c.x)) * c.k)),
      ROW(F::pown(F::sigmoid(c.x) - 1.75f, c.diagonal() + c.diagonal())),
      ROW(c.either() ? F::gelu(c.x) : F::gelu_tanh(c.x)),
      ROW(F::silu(c.x)),
      ROW(F::elu(c.x, 1)),
      ROW(F::relu(c.exact(c.x))),
      ROW(F::lrelu(F::abs(c.exact(c.x)) - 0.5f)),
      ROW(c.either() ? F::selu(c.exact(c.x)) : F::prelu(c.exact(c.x), c.k)),
      ROW(F::clamp(c.exact(c.x), -0.5f, c.k)),
      ROW(F::floor(2 * c.exact(c.x)) + c.x * F::sign(c.exact(c.x))),

      ROW(c.x + c.operand()),
      ROW(c.operand() - c.x),
      ROW(F::tanh(c.x) * c.operand()),
      ROW(c.x / (2 + F::cos(c.operand()))),
      ROW(c.k / (2 - F::sin(c.x)) - c.x / 2),
      ROW(F::pow(1 + F::sigmoid(c.x), F::tanh(c.operand()))),
      ROW(F::pow(c.k, F::tanh(c.x)) - F::pow(2 + F::sin(c.x), -c.k)),
      ROW(c.either() ? F::maximum(c.exact(c.x), c.exact(c.operand())) : F::minimum(c.exact(c.operand()), c.exact(c.x))),
      ROW(F::maximum(-c.k, F::minimum(c.exact(c.x), 0.25f))),
      ROW(c.x * F::equal(c.exact(c.x), 0.25f) - F::not_equal(c.exact(c.x), c.exact(c.x))),
      ROW(c.x * F::less_equal(c.exact(c.x), c.exact(c.x)) - F::greater_equal(c.k, c.exact(c.x))),
      ROW(F::where(F::less(c.exact(c.x), 0), c.x, c.operand())),
      ROW(F::where(F::greater(c.exact(c.x), c.exact(c.x)), c.k, c.x)),
      ROW(c.either() ? F::tril(c.x, c.diagonal()) : F::triu(c.x, c.diagonal())),

      ROW(squash(F::sum(c.x, c.dim), c.n)),
      ROW(F::mean(c.x, c.dim)),
      ROW(c.either() ? F::max(c.exact(c.x), c.dim) : F::min(c.exact(c.x), c.dim)),
      ROW(c.x - F::broadcast(F::mean(c.x, c.dim), c.dim, c.n)),
      ROW(F::logsumexp(c.x, c.dim)),
      ROW(F::softmax(c.x, c.dim)),
      ROW(F::log_softmax(c.x, c.dim)),
      ROW(F::softmax(F::pad(c.x, c.dim, 1, 2, -INFINITY), c.dim)),
      ROW(F::mean(std::vector{c.x, c.partner(), c.x})),
      ROW(c.either() ? F::batch::mean(c.x) : squash(F::batch::sum(c.x), c.s.batch())),
      ROW(F::batch::normalize(c.spread(c.x))),

      ROW(F::softmax_cross_entropy(c.x, c.ids(c.samples, c.n), c.dim)),
      ROW(F::softmax_cross_entropy(c.x, F::softmax(c.partner(), c.dim), c.dim)),
      ROW(F::sequence_cross_entropy(matrix(c.x), c.ids(c.s.size() / c.s[0], c.s[0]), c.below(3))),
      ROW(F::mean_squared_error(F::tanh(c.x), F::sin(c.partner()))),
      ROW(F::sigmoid_cross_entropy(c.x, F::sigmoid(c.partner()))),

      ROW(F::pick(c.x, c.ids(c.either() ? c.samples : 1, c.n), c.dim)),
      ROW(F::slice(c.x, c.dim, c.lower, c.upper)),
      ROW(F::concat({c.x, F::slice(c.partner(), c.dim, c.lower, c.upper), c.x}, c.dim)),
      ROW(F::concat({c.partner(), F::sin(c.x)}, c.dim)),
      ROW(F::concat(c.shuffle(F::split(c.x, c.dim, c.divisor(c.n))), c.below(3))),
      ROW(F::flip(c.x, c.dim)),
      ROW(F::transpose(matrix(c.x))),
      ROW(c.permute()),
      ROW(F::flatten(c.permute())),
      ROW(F::reshape(c.x, {c.s.volume() / c.n, c.n})),
      ROW(F::broadcast(F::slice(c.x, c.dim, c.lower, c.lower + 1), c.dim, c.count)),
      ROW(F::pad(c.x, c.dim, c.below(3), c.below(3), c.k)),
      ROW(F::embedding(matrix(F::batch::mean(c.x)), c.ids(3 * c.samples, c.s.volume() / c.s[0]), 3)),
      ROW(F::gather(c.x, c.indices(c.either() ? c.s.resize_dim(c.dim, 3) : Shape({}, c.samples), c.n), c.dim)),
      ROW(c.best()),
      ROW(F::batch::pick(c.x, c.ids(c.graph.batch_, c.s.batch()))),
      ROW(F::batch::slice(c.x, c.s.batch() / 2, c.s.batch())),
      ROW(F::batch::concat(c.shuffle(F::batch::split(c.x, c.divisor(c.s.batch()))))),

      ROW(F::layer_norm(c.x, c.parameter({c.s[0]}), c.maybe({c.s[0]}), 0.5f)),
      ROW(F::layer_norm(c.x, c.input(c.leading().resize_batch(c.samples)), Node(), 0.5f)),
      ROW(F::rms_norm(c.x, c.parameter(c.leading()), 0.5f)),
      ROW(F::batch_norm(c.x, c.parameter({c.n}), c.parameter({c.n}), c.dim, 0.5f)),
      ROW(F::batch_norm(c.x, c.parameter({c.n}), c.input({c.n}), F::batch_moments(c.partner(), c.dim), c.dim, 0.5f)),

      ROW(squash(F::matmul(c.parameter({c.count, c.s[0]}), matrix(c.x)), c.s[0])),
      ROW(squash(F::matmul(matrix(c.x), c.parameter({c.s.volume() / c.s[0], c.count})), c.s.volume() / c.s[0])),
      ROW(squash(F::matmul(matrix(c.x), F::transpose(matrix(c.partner()))), c.s.volume() / c.s[0])),
      ROW(squash(F::matmul(F::transpose(c.parameter({c.s[0], c.s[0] % 64 + 1})), matrix(c.x)), c.s[0])),
      ROW(squash(F::linear(c.x, c.parameter({c.count, c.s[0]}), c.maybe({c.count})), c.s[0])),
      ROW(squash(F::batched_matmul(image(c.x), F::permute_dims(image(c.partner()), {1, 0, 2})), c.s[1])),
      ROW(squash(F::batched_matmul(c.parameter({c.count, c.s[0], c.either() ? c.s[2] : 1}), c.x), c.s[0])),
      ROW(F::flatten(F::permute_dims(F::reshape(squash(F::matmul(c.parameter({24, c.s[0]}), matrix(c.x)), c.s[0]),
                                                {8, 3, c.s.volume() / c.s[0]}), {0, 2, 1}))),
      ROW(c.recur()),
      ROW(c.recur()),
      ROW(c.attend()),
      ROW(c.attend()),
      ROW(c.convolve()),
      ROW(c.convolve()),
      ROW(c.deconvolve()),
      ROW(c.pool(true)),
      ROW(c.pool(false)),

      ROW(c.slope()),
      ROW(F::tanh(c.x) * c.parameter(c.s.resize_dim(c.dim, 1))),
      ROW(c.convolve_in_groups()),
      ROW(c.convolve_in_groups()),
      ROW(F::max_pool(c.exact(image(c.x)), {2, 1 + c.below(3), 2}, {.stride = 1 + c.below(2), .padding = F::SAME})),
      ROW(F::avg_pool(matrix(c.x), {1 + c.below(4)}, {.padding = F::SAME})),
      ROW(c.either() ? F::adaptive_avg_pool(c.x, {1 + c.lower, 2}) : F::adaptive_max_pool(c.exact(c.x), {1 + c.below(4)})),
      ROW(F::resize(c.x, c.count, 1 + c.below(5), c.either() ? F::Interpolation::NEAREST : F::Interpolation::BILINEAR)),
      ROW(F::group_norm(F::flatten(c.x), c.divisor(c.s.volume()), c.parameter({c.s.volume()}), c.input({c.s.volume()}), 0.5f)),
      ROW(squash(F::cumsum(c.x, c.dim), c.n)),
      ROW(F::sort(c.exact(c.x), c.dim).values),
      ROW(squash(F::scatter_add(c.x, c.indices(Shape().resize_dim(c.dim, c.n), 3), c.dim, 3), c.n)),
      ROW(c.x * F::one_hot(c.indices(c.s.resize_dim(c.dim, 1), c.n), c.dim, c.n)),
      ROW(squash(F::einsum("ijk,kl->lji", image(c.x), c.parameter({image(c.x).shape()[2], 3})), c.s.volume() / c.s[0] / c.s[1])),
      ROW(F::batch::from_dim(F::sin(F::batch::to_dim(image(c.x), 3)), 3)),
      ROW(F::huber_loss(c.x, F::sin(c.partner()), c.k)),
      ROW(F::cross_entropy(c.x, c.ids(c.s.size() / c.n, c.n), c.dim, {std::vector(c.n, c.k), 0.125f, c.below(3)})),
  };
#undef ROW
  // clang-format on
  return all;
}

u32 RandomGraph::size() {
  constexpr u32 SMALL[] = {1, 2, 3, 4, 4, 5, 8, 12, 17, 33}, LARGE[] = {1, 7, 16, 31, 63, 64, 65, 128, 129, 257};
  return (large_ ? LARGE : SMALL)[sizes_.below(10)];
}

std::vector<float> RandomGraph::floats(u32 count) {
  std::vector<float> values(count);
  for (float &value : values) value = static_cast<float>(data_.seed() >> 8) * 0x1p-23f - 1;
  return values;
}

template <NodeOrTensor Var>
Var RandomGraph::in_any_type(const Var &x) {
  using enum ElementType;
  const ElementType type = std::array{x.type(), F32, BF16, BF16, F16}[types_.below(5)];
  return typed_ ? F::cast(x, type) : x;
}

Node RandomGraph::input(const Shape &shape) { return in_any_type(F::input<Node>(shape, floats(shape.size()))); }

/// There are two parameters of each shape, so many are tied.
Node RandomGraph::parameter(const Shape &dims) {
  const Shape shape = dims.resize_batch(1);
  const std::string name = (choices_.one_in(3) ? "v" : "w") + shape.to_string();
  text += " " + name;
  Parameter &found = parameters[name];
  if (!found.valid()) {
    found.init(shape, floats(shape.size()));
    found.value() = in_any_type(found.value());
  }
  return F::parameter<Node>(found);
}

Node RandomGraph::any() { return nodes_[nodes_.size() - 1 - choices_.below(std::min<std::size_t>(nodes_.size(), 5))]; }

void RandomGraph::begin(u32 structure, u32 sizes) {
  structure_ = choices_ = types_ = Dice(structure);
  sizes_ = Dice(sizes);
  batch_ = std::min(size(), 65U);
  const Shape first({size(), 1 + sizes_.below(8), 1 + choices_.below(2)}, batch_);
  nodes_ = {parameter(first), input(first)};
  text += " = " + name_of(nodes_[0]) + ", input = " + name_of(nodes_[1]) + "\n";
}

void RandomGraph::add_call() {
  // How many choices a call draws may depend on sizes, so each has dice of its own.
  choices_ = Dice(structure_.seed());
  const Call::Row &row = Call::rows()[structure_.below(Call::rows().size())];
  Call call{*this};
  text += std::string(row.text) + "\n    x " + name_of(call.x) + ", dim " + std::to_string(call.dim) + ", lower " +
          std::to_string(call.lower) + ", upper " + std::to_string(call.upper) + ", count " +
          std::to_string(call.count) + ", choices";
  const Node y = in_any_type(row.make(call));
  const u32 most = large_ ? 160000 : 6000;
  const bool fits = y.shape().size() <= most && y.shape().volume() <= most / 8;
  text += " -> " + name_of(y) + (fits ? "\n" : ", unused\n");
  if (fits) nodes_.push_back(y);
  if (structure_.one_in(4) && nodes_.size() > 3) nodes_.erase(nodes_.begin() + choices_.below(nodes_.size() - 1));
}

Node RandomGraph::loss_of(const Node &x) { return F::batch::mean(F::mean(F::flatten(F::sin(x)), 0)); }

Node RandomGraph::loss() {
  std::vector<Node> terms;
  for (const Node &node : std::vector(std::move(nodes_))) terms.push_back(loss_of(node));
  return F::sum(terms);
}

}  // namespace primitiv::test
