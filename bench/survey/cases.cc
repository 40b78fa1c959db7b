// Both sides treat a view as free, so a function that gives one is timed with an operation that reads it.
#include "bench/survey/cases.h"

#include <numeric>

namespace bench::survey {
namespace {

using namespace primitiv;
namespace F = functions;
using enum Argument::Content;

// The arguments of the cases.

/// The awkward one has very many short columns.
Argument matrix(Scale s, Argument::Content content = VALUES) {
  return {{s.pick(64U, 1024U, 7U), s.count(32, 4096, 149797)}, 0, content};
}

/// Ids below `bound`.
Argument ids(const Ids &dims, u32 bound, u32 batch = 0) { return {dims, batch, IDS, bound}; }

Arguments one(Scale s) { return {matrix(s)}; }
Arguments positive(Scale s) { return {matrix(s, POSITIVE_VALUES)}; }
Arguments alike(Scale s) { return {matrix(s), matrix(s)}; }
Arguments three(Scale s) { return {matrix(s), matrix(s), matrix(s)}; }
Arguments masked(Scale s) { return {matrix(s), matrix(s), matrix(s, MASK)}; }
Arguments column(Scale s) { return {{{1, matrix(s).dims[1]}}}; }
Arguments samples(Scale s) { return {{{matrix(s).dims[0]}, matrix(s).dims[1]}}; }
Arguments even(Scale s) { return {{{s.pick(64U, 1024U, 6U), 2 * s.count(16, 2048, 74899)}}}; }
Arguments even_samples(Scale s) { return {{{matrix(s).dims[0]}, even(s)[0].dims[1]}}; }
Arguments square(Scale s) { return {{{s.pick(32U, 512U, 5U), s.pick(32U, 512U, 5U)}, s.count(2, 16, 40001)}}; }

/// The awkward second operand is broadcast.
Arguments two(Scale s) {
  Arguments both{matrix(s, POSITIVE_VALUES), matrix(s, POSITIVE_VALUES)};
  if (s.kind == Scale::AWKWARD) both[1].dims[0] = 1;
  return both;
}

Arguments with_gain(Scale s) { return {matrix(s), {{matrix(s).dims[0]}}, {{matrix(s).dims[0]}}}; }
Arguments with_gain_alone(Scale s) { return {matrix(s), {{matrix(s).dims[0]}}}; }
Arguments with_labels(Scale s) { return {matrix(s), ids({1, matrix(s).dims[1]}, matrix(s).dims[0])}; }
Arguments labelled_samples(Scale s) { return {samples(s)[0], ids({1}, matrix(s).dims[0], matrix(s).dims[1])}; }
Arguments with_sample_ids(Scale s) { return {samples(s)[0], ids({matrix(s).dims[1]}, matrix(s).dims[1])}; }
Arguments with_element_ids(Scale s) { return {matrix(s), ids(matrix(s).dims, matrix(s).dims[0])}; }
Arguments with_column_ids(Scale s) { return {matrix(s), ids({1, matrix(s).dims[1]}, matrix(s).dims[1])}; }
/// A score for each head of each edge of a graph, and the edges' targets.
Arguments edges(Scale s) {
  const u32 count = s.count(64, 131072, 50001);
  return {{{s.pick(4U, 8U, 1U), count}}, ids({1, count}, count / 8)};
}
Arguments vocabularies(Scale s) { return {{{s.pick(256U, 32768U, 50257U), s.count(1, 16, 1)}}}; }

/// The same cube on each of `RANK` dims, and then the channels.
template <u32 RANK, bool IS_CHANNELS_LAST = false>
Arguments images(Scale s) {
  constexpr u32 SIDES[][3] = {{64, 4096, 3001}, {8, 64, 75}, {4, 16, 19}};
  Ids dims(RANK, SIDES[RANK - 1][s.kind]);
  dims.push_back(s.pick(8U, 64U, 13U));
  return {{dims, s.count(2, 8, 5), VALUES, 0, IS_CHANNELS_LAST}};
}
constexpr auto planar = images<2>, channels_last = images<2, true>;

template <u32 RANK>
Arguments with_kernels(Scale s) {
  const Argument x = images<RANK>(s)[0];
  Ids dims(RANK, s.pick(3U, 3U, 4U));
  dims.insert(dims.end(), 2, x.dims.back());
  return {x, {dims}};
}

Arguments with_channel_gain(Scale s) {
  const Argument x = planar(s)[0];
  return {x, {{x.dims[2]}}, {{x.dims[2]}}};
}

/// {m, k} and {k, n}.
Arguments factors(Scale s) {
  const u32 m = s.pick(32U, 1024U, 333U), k = s.pick(32U, 512U, 77U);
  return {{{m, k}}, {{k, s.count(32, 1024, 4099)}}};
}
Arguments with_bias(Scale s) { return {factors(s)[0], factors(s)[1], {{factors(s)[0].dims[0]}}}; }

template <u32 M, u32 K, u32 N>
Arguments tiny_factors(Scale s) {
  const u32 count = s.count(16, 4000000 / (M * K + K * N), 400000 / (M * K + K * N) + 1);
  return {{{M, K, count}}, {{K, N, count}}};
}

Arguments stacked_factors(Scale s) {
  const u32 side = s.pick(8U, 128U, 23U), count = s.count(4, 128, 1001);
  return {{{side, side, count}}, {{side, side, count}}};
}

Arguments with_vector(Scale s) { return {matrix(s), {{matrix(s).dims[1]}}}; }
Arguments vectors(Scale s) { return {{{matrix(s).dims[0]}}, {{matrix(s).dims[1]}}}; }

/// Of four heads.
Arguments sequences(Scale s) {
  const Argument x{{s.pick(64U, 256U, 160U), s.pick(16U, 512U, 197U)}, s.count(2, 4, 3)};
  return {x, x, x};
}
Arguments sequence(Scale s) { return {{{s.pick(64U, 1024U, 160U), s.pick(16U, 512U, 197U)}, s.count(2, 8, 31)}}; }

u32 rows(const Node &x) { return x.shape()[0]; }
u32 columns(const Node &x) { return x.shape()[1]; }

}  // namespace

#define CASE(name, arguments, expression, peer)                 \
  Case {                                                        \
    name, arguments,                                            \
        [](const Inputs &inputs) -> Node {                      \
          [[maybe_unused]] const auto &[x, y, z, ids] = inputs; \
          return expression;                                    \
        },                                                      \
        peer                                                    \
  }
#define UNARY(function, arguments, peer) CASE(#function, arguments, F::function(x), peer)
#define BINARY(function, arguments, peer) CASE(#function, arguments, F::function(x, y), peer)
/// Along dim 0, whose elements are neighbours in memory, and along dim 1. The peer's `d` is the dim.
#define ALONG(function, peer)                                                  \
  CASE(#function "/dim0", one, F::function(x, 0), "(lambda d: " peer ")(-1)"), \
      CASE(#function "/dim1", one, F::function(x, 1), "(lambda d: " peer ")(-2)")
#define IN_BOTH_LAYOUTS(name, expression, peer) \
  CASE(name, planar, expression, peer), CASE(name "/channels-last", channels_last, expression, peer)

// clang-format off
static std::vector<Case> differentiable_cases() {
  constexpr F::Interpolation NEAREST = F::Interpolation::NEAREST;
  return {
      UNARY(negative, one, "-x"),
      UNARY(abs, one, "x.abs()"),
      UNARY(sqrt, positive, "x.sqrt()"),
      UNARY(rsqrt, positive, "x.rsqrt()"),
      UNARY(exp, one, "x.exp()"),
      UNARY(expm1, one, "x.expm1()"),
      UNARY(log, positive, "x.log()"),
      UNARY(log1p, positive, "x.log1p()"),
      UNARY(sin, one, "x.sin()"),
      UNARY(cos, one, "x.cos()"),
      UNARY(tan, one, "x.tan()"),
      UNARY(tanh, one, "x.tanh()"),
      UNARY(erf, one, "x.erf()"),
      BINARY(add, two, "x + y"),
      BINARY(subtract, two, "x - y"),
      BINARY(multiply, two, "x * y"),
      BINARY(divide, two, "x / y"),
      BINARY(pow, two, "x**y"),
      CASE("pow/square", one, F::pow(x, 2), "x**2"),
      CASE("pow/root", positive, F::pow(x, 0.5f), "x**0.5"),
      CASE("pow/fraction", positive, F::pow(x, 0.3f), "x**0.3"),
      CASE("pow/base", one, F::pow(3, x), "3**x"),
      CASE("pown", one, F::pown(x, 3), "x**3"),
      CASE("cast", one, F::cast(x, ElementType::F16), "x.half()"),

      UNARY(sigmoid, one, "x.sigmoid()"),
      UNARY(softplus, one, "F.softplus(x)"),
      UNARY(relu, one, "x.relu()"),
      UNARY(lrelu, one, "F.leaky_relu(x)"),
      CASE("prelu", one, F::prelu(x, 0.2f), "F.leaky_relu(x, 0.2)"),
      CASE("elu", one, F::elu(x, 1), "F.elu(x)"),
      UNARY(selu, one, "F.selu(x)"),
      UNARY(gelu, one, "F.gelu(x)"),
      UNARY(gelu_tanh, one, "F.gelu(x, approximate='tanh')"),
      UNARY(silu, one, "F.silu(x)"),

      BINARY(maximum, two, "torch.maximum(x, y)"),
      BINARY(minimum, two, "torch.minimum(x, y)"),
      CASE("clamp", one, F::clamp(x, -1, 1), "x.clamp(-1, 1)"),
      CASE("where", masked, F::where(z, x, y), "torch.where(z, x, y)"),
      UNARY(tril, square, "x.triu()"),
      UNARY(triu, square, "x.tril()"),

      ALONG(sum, "x.sum(d)"),
      ALONG(mean, "x.mean(d)"),
      ALONG(max, "x.max(d).values"),
      ALONG(min, "x.min(d).values"),
      ALONG(logsumexp, "x.logsumexp(d)"),
      ALONG(cumsum, "x.cumsum(d)"),
      ALONG(softmax, "x.softmax(d)"),
      ALONG(log_softmax, "x.log_softmax(d)"),
      CASE("sum/all", one, F::sum(F::flatten(x), 0), "x.sum()"),
      CASE("cumsum/all", one, F::cumsum(F::flatten(x), 0), "x.flatten().cumsum(0)"),
      CASE("sum/list", three, F::sum(std::vector({x, y, z})), "x + y + z"),
      CASE("mean/list", three, F::mean(std::vector({x, y, z})), "(x + y + z) / 3"),
      UNARY(batch::sum, samples, "x.sum(0)"),
      UNARY(batch::mean, samples, "x.mean(0)"),

      CASE("slice", one, 2 * F::slice(x, 0, 1, rows(x) - 1), "2 * x[:, 1:-1]"),
      CASE("split", even, F::split(x, 0, 2)[0] * F::split(x, 0, 2)[1], "torch.mul(*x.chunk(2, -1))"),
      CASE("concat/dim0", alike, F::concat({x, y}, 0), "torch.cat([x, y], -1)"),
      CASE("concat/dim1", alike, F::concat({x, y}, 1), "torch.cat([x, y], -2)"),
      CASE("reshape", one, 2 * F::reshape(x, {columns(x), rows(x)}), "2 * x.view(x.shape[::-1])"),
      CASE("transpose", one, F::flatten(F::transpose(x)), "x.mT.flatten()"),
      CASE("permute_dims", planar, F::flatten(F::permute_dims(x, {2, 0, 1})), "x.permute(0, 2, 3, 1).flatten()"),
      CASE("flip", one, 2 * F::flip(x, 0), "2 * x.flip(-1)"),
      CASE("broadcast", column, 2 * F::broadcast(x, 0, 33), "2 * x.expand(-1, 33)"),
      CASE("pad", one, F::pad(x, 0, 1, 2), "F.pad(x, (1, 2))"),
      CASE("batch::slice", samples, 2 * F::batch::slice(x, 1, x.shape().batch()), "2 * x[1:]"),
      CASE("batch::split", even_samples, F::sum(F::batch::split(x, 2)), "torch.add(*x.chunk(2))"),
      CASE("batch::concat", samples, F::batch::concat({x, x}), "torch.cat([x, x])"),
      CASE("batch::to_dim", samples, 2 * F::batch::to_dim(x, 1), "2 * x.view(x.shape)"),
      CASE("batch::from_dim", one, 2 * F::batch::from_dim(x, 1), "2 * x.view(x.shape)"),

      CASE("pick", labelled_samples, F::pick(x, ids, 0), "x.gather(-1, ids.to(x.device))"),
      CASE("batch::pick", with_sample_ids, F::batch::pick(x, ids), "x.index_select(0, ids.to(x.device))"),
      CASE("embedding", with_column_ids, F::embedding(x, y), "F.embedding(y, x)"),
      CASE("gather/elements", with_element_ids, F::gather(x, y, 0), "x.gather(-1, y)"),
      CASE("gather/columns", with_column_ids, F::gather(x, y, 1), "x.index_select(0, y[:, 0])"),
      CASE("scatter_add/elements", with_element_ids, F::scatter_add(x, y, 0, rows(x)),
           "torch.zeros_like(x).scatter_add_(-1, y, x)"),
      CASE("scatter_add/columns", with_column_ids, F::scatter_add(x, y, 1, columns(x)),
           "torch.zeros_like(x).index_add_(0, y[:, 0], x)"),
      CASE("scatter_max", edges, F::scatter_max(x, y, 1, columns(x) / 8),
           "x.new_full((len(x) // 8, x.shape[1]), -math.inf).scatter_reduce(0, y.expand_as(x), x, 'amax')"),
      CASE("topk", one, F::topk(x, 4, 0).values, "x.topk(4).values"),
      CASE("topk/long", vocabularies, F::topk(x, 50, 0).values, "x.topk(50).values"),
      CASE("sort", one, F::sort(x, 0).values, "x.sort(stable=True).values"),
      CASE("sort/long", vocabularies, F::sort(x, 0).values, "x.sort(stable=True).values"),

      BINARY(matmul, factors, "y @ x"),
      CASE("matmul/vector", with_vector, F::matmul(x, y), "y @ x"),
      CASE("linear", with_bias, F::linear(y, x, z), "F.linear(y, x.mT, z)"),
      BINARY(batched_matmul, stacked_factors, "y @ x"),
      CASE("batched_matmul/3x3", (tiny_factors<3, 3, 3>), F::batched_matmul(x, y), "y @ x"),
      CASE("batched_matmul/8x8", (tiny_factors<8, 8, 8>), F::batched_matmul(x, y), "y @ x"),
      CASE("batched_matmul/vector", (tiny_factors<16, 16, 1>), F::batched_matmul(x, y), "y @ x"),
      CASE("einsum/product", factors, F::einsum("ij,jk->ik", x, y), "torch.einsum('ji,kj->ki', x, y)"),
      CASE("einsum/elementwise", alike, F::einsum("ij,ij->ij", x, y), "torch.einsum('ji,ji->ji', x, y)"),
      CASE("einsum/dots", alike, F::einsum("ij,ij->j", x, y), "torch.einsum('ji,ji->j', x, y)"),
      CASE("einsum/dots-across", alike, F::einsum("ij,ij->i", x, y), "torch.einsum('ji,ji->i', x, y)"),
      CASE("einsum/scaling", with_vector, F::einsum("ij,j->ij", x, y), "torch.einsum('ji,j->ji', x, y)"),
      CASE("einsum/outer", vectors, F::einsum("i,j->ij", x, y), "torch.einsum('i,j->ji', x, y)"),
      CASE("einsum/diagonal", stacked_factors, F::einsum("iib,ijb->jb", x, y), "torch.einsum('bii,bji->bj', x, y)"),

      BINARY(conv1d, with_kernels<1>, "F.conv1d(x, y)"),
      BINARY(conv2d, with_kernels<2>, "F.conv2d(x, y)"),
      BINARY(conv3d, with_kernels<3>, "F.conv3d(x, y)"),
      CASE("conv_transpose1d", with_kernels<1>, F::conv_transpose1d(x, y), "F.conv_transpose1d(x, y)"),
      CASE("conv_transpose2d", with_kernels<2>, F::conv_transpose2d(x, y), "F.conv_transpose2d(x, y)"),
      CASE("conv_transpose3d", with_kernels<3>, F::conv_transpose3d(x, y), "F.conv_transpose3d(x, y)"),

      IN_BOTH_LAYOUTS("max_pool2d/2x2", F::max_pool2d(x, 2, 2, 0, 0, 2, 2), "F.max_pool2d(x, 2)"),
      IN_BOTH_LAYOUTS("max_pool2d/3x3", F::max_pool2d(x, 3, 3, 1, 1, 2, 2), "F.max_pool2d(x, 3, 2, 1)"),
      IN_BOTH_LAYOUTS("avg_pool2d/2x2", F::avg_pool2d(x, 2, 2, 0, 0, 2, 2), "F.avg_pool2d(x, 2)"),
      IN_BOTH_LAYOUTS("avg_pool2d/3x3", F::avg_pool2d(x, 3, 3, 1, 1, 1, 1), "F.avg_pool2d(x, 3, 1, 1)"),
      IN_BOTH_LAYOUTS("adaptive_max_pool", F::adaptive_max_pool(x, {7, 7}), "F.adaptive_max_pool2d(x, 7)"),
      IN_BOTH_LAYOUTS("adaptive_avg_pool", F::adaptive_avg_pool(x, {7, 7}), "F.adaptive_avg_pool2d(x, 7)"),
      IN_BOTH_LAYOUTS("adaptive_avg_pool/global", F::adaptive_avg_pool(x, {1, 1}), "F.adaptive_avg_pool2d(x, 1)"),
      IN_BOTH_LAYOUTS("resize/nearest", F::resize(x, 128, 128, NEAREST), "F.interpolate(x, 128)"),
      IN_BOTH_LAYOUTS("resize/bilinear", F::resize(x, 128, 128), "F.interpolate(x, 128, mode='bilinear')"),
      IN_BOTH_LAYOUTS("resize/shrink", F::resize(x, 28, 28), "F.interpolate(x, 28, mode='bilinear')"),
      CASE("max_pool/1d", images<1>, F::max_pool(x, {4}), "F.max_pool1d(x, 4)"),
      CASE("avg_pool/1d", images<1>, F::avg_pool(x, {4}), "F.avg_pool1d(x, 4)"),
      CASE("max_pool/3d", images<3>, F::max_pool(x, {2, 2, 2}), "F.max_pool3d(x, 2)"),
      CASE("avg_pool/3d", images<3>, F::avg_pool(x, {2, 2, 2}), "F.avg_pool3d(x, 2)"),

      CASE("layer_norm", with_gain, F::layer_norm(x, y, z), "F.layer_norm(x, y.shape, y, z)"),
      CASE("rms_norm", with_gain_alone, F::rms_norm(x, y), "F.rms_norm(x, y.shape, y)"),
      CASE("group_norm", with_channel_gain, F::group_norm(x, std::gcd(rows(y), 8U), y, z),
           "F.group_norm(x, math.gcd(len(y), 8), y, z)"),
      CASE("batch_norm", with_channel_gain, F::batch_norm(x, y, z, 2), "F.batch_norm(x, None, None, y, z, True)"),
      CASE("batch_moments", planar, F::batch_moments(x, 2).variance, "x.var((0, 2, 3), correction=0)"),
      UNARY(batch::normalize, samples, "F.batch_norm(x, None, None, training=True)"),
      CASE("attention", sequences, F::attention(x, y, z, {.heads = 4}),
           "F.scaled_dot_product_attention(*(t.unflatten(-1, (4, -1)).transpose(1, 2) for t in (x, y, z)))"),
      CASE("rotary", sequence, F::rotary(x, 4), "rotary(x, 4)"),

      BINARY(mean_squared_error, alike, "F.mse_loss(x, y)"),
      CASE("huber_loss", alike, F::huber_loss(x, y), "F.huber_loss(x, y)"),
      BINARY(sigmoid_cross_entropy, alike, "F.binary_cross_entropy_with_logits(x, y)"),
      CASE("softmax_cross_entropy", labelled_samples, F::softmax_cross_entropy(x, ids, 0),
           "F.cross_entropy(x, ids.to(x.device)[:, 0], reduction='none')"),
      CASE("softmax_cross_entropy/targets", alike, F::softmax_cross_entropy(x, y, 0),
           "F.cross_entropy(x, y, reduction='none')"),
      CASE("sequence_cross_entropy", with_labels, F::sequence_cross_entropy(x, ids),
           "F.cross_entropy(x, ids.to(x.device)[:, 0])"),
      CASE("cross_entropy", with_labels, F::cross_entropy(x, y, 0), "F.cross_entropy(x, y[:, 0])"),
      CASE("cross_entropy/smoothed", with_labels, F::cross_entropy(x, y, 0, {.label_smoothing = 0.1f}),
           "F.cross_entropy(x, y[:, 0], label_smoothing=0.1)"),

      CASE("dropout", one, F::dropout(x, 0.1f, true), "F.dropout(x, 0.1)"),
  };
}

static std::vector<Case> cases_without_gradient() {
  return {
      UNARY(sign, one, "x.sign()"),
      UNARY(floor, one, "x.floor()"),
      // Our comparisons give numbers.
      BINARY(equal, two, "(x == y).to(x.dtype)"),
      BINARY(not_equal, two, "(x != y).to(x.dtype)"),
      BINARY(less, two, "(x < y).to(x.dtype)"),
      BINARY(less_equal, two, "(x <= y).to(x.dtype)"),
      BINARY(greater, two, "(x > y).to(x.dtype)"),
      BINARY(greater_equal, two, "(x >= y).to(x.dtype)"),
      ALONG(argmax, "x.argmax(d)"),
      ALONG(argmin, "x.argmin(d)"),
      CASE("one_hot", with_labels, F::one_hot(y, 0, rows(x)), "torch.zeros_like(x).scatter_(-1, y, 1)"),
      CASE("random::bernoulli", one, F::random::bernoulli<Node>(x.shape(), 0.3f), "torch.empty_like(x).bernoulli_(0.3)"),
      CASE("random::uniform", one, F::random::uniform<Node>(x.shape(), 0, 1), "torch.rand_like(x)"),
      CASE("random::normal", one, F::random::normal<Node>(x.shape(), 0, 1), "torch.randn_like(x)"),
      CASE("random::log_normal", one, F::random::log_normal<Node>(x.shape(), 0, 1), "torch.randn_like(x).exp_()"),
      CASE("random::gumbel", one, F::random::gumbel<Node>(x.shape(), 0, 1), "-torch.empty_like(x).exponential_().log_()"),
      CASE("random::categorical", one, F::random::categorical(x, 0), "x.softmax(-1).multinomial(1)"),
      CASE("random::categorical/top-k", vocabularies, F::random::categorical(x, 0, {.top_k = 50}), "draw_top_k(x, 50)"),
      CASE("random::categorical/top-p", vocabularies, F::random::categorical(x, 0, {.top_p = 0.9f}), "draw_top_p(x, 0.9)"),
  };
}
// clang-format on

std::vector<Case> cases() {
  std::vector<Case> all = cases_without_gradient();
  for (Case &each : all) each.has_gradient = false;
  std::ranges::copy(differentiable_cases(), std::back_inserter(all));
  return all;
}

}  // namespace bench::survey
