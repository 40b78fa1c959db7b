#include "primitiv/functions/random.h"

#include <limits>

#include "primitiv/functions/define.h"
#include "primitiv/tensor/ops/checks.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;

/// Turns by the angles of `rotary`, or with a `direction` of -1 back.
Tensor turn(const Tensor &x, u32 heads, u32 first_position, float base, float direction) {
  const Shape shape = x.shape();
  const u32 half = shape[0] / heads / 2;
  // The first half turns the other way, which gives its sine the sign that it needs.
  std::vector<float> rates(std::size_t{2} * half);
  for (u32 i = 0; i < half; ++i) {
    rates[half + i] = direction * static_cast<float>(std::pow(double{base}, -1.0 * i / half));
    rates[i] = -rates[half + i];
  }
  const Tensor steps = map(Op::FROM_INDEX, ops::positions(x.device(), {1, 1, 1, shape[1]}, 3));
  const Tensor angles =
      ops::mul(ops::add(steps, static_cast<float>(first_position)), ops::upload(x.device(), {half, 2}, rates.data()));
  const Tensor halves = ops::reshape(x, Shape({half, 2, heads, shape[1]}, shape.batch()));
  return ops::reshape(
      ops::add(ops::mul(halves, map(Op::COS, angles)), ops::mul(ops::flip(halves, 1), map(Op::SIN, angles))), shape);
}

/// `x` is [inner, length, outer] with a maximum of 0 in each row. Hides the elements whose betters have `weights` that
/// add up to `limit`. Each round of the search for that threshold narrows it down PROBES times.
Tensor keep_best(const Tensor &x, ops::Argument weights, ops::Argument limit) {
  constexpr u32 PROBES = 32, ROUNDS = 5;
  constexpr float RANGE = 128;  // No smaller logit has a probability in float32.
  const Tensor steps = map(Op::FROM_INDEX, ops::positions(x.device(), {1, 1, 1, PROBES}, 3));
  Tensor threshold = ops::constant(x.device(), {}, -RANGE);
  float step = RANGE;
  for (u32 round = 0; round < ROUNDS; ++round) {
    const Tensor probes = ops::add(threshold, ops::mul(steps, step /= PROBES));
    const Tensor above = ops::sum(ops::select(map(Op::LESS, probes, x), weights, 0.f), 1);
    threshold = ops::reduce(Op::MAX, ops::select(map(Op::LESS_EQUAL, limit, above), probes, threshold), 3);
  }
  return ops::select(map(Op::LESS_EQUAL, x, threshold), -std::numeric_limits<float>::infinity(), x);
}

Tensor filtered(const Tensor &logits, u32 dim, const random::SamplingOptions &options) {
  const Shape shape = logits.shape();
  const Tensor rows =
      ops::reshape(logits, {shape.lower_volume(dim), shape[dim], shape.size() / shape.lower_volume(dim + 1)});
  Tensor x = ops::div(ops::sub(rows, ops::reduce(Op::MAX, rows, 1)), options.temperature);
  if (options.top_k > 0 && options.top_k < shape[dim]) x = keep_best(x, 1.f, static_cast<float>(options.top_k));
  if (options.top_p < 1) {
    const Tensor powers = map(Op::EXP, x);
    x = keep_best(x, powers, ops::mul(ops::sum(powers, 1), options.top_p));
  }
  return ops::reshape(x, shape);
}

constexpr const char *CATEGORICAL = "random::categorical";

/// The Gumbel-max trick: the index of the largest logit after noise. A draw of exactly 1 would give infinite noise.
Tensor sample(const Tensor &logits, u32 dim, const random::SamplingOptions &options) {
  constexpr float INFINITE = std::numeric_limits<float>::infinity();
  const bool filters = options.temperature != 1 || options.top_k > 0 || options.top_p < 1;
  Tensor scores = logits;
  if (options.temperature > 0) {
    if (filters) scores = filtered(logits, dim, options);
    scores = scores - log(-log(ops::uniform(logits.device(), logits.shape()) * (1 - 0x1p-24f)));
  }
  const Tensor best = ops::first_index_of(scores, ops::reduce(Op::MAX, scores, dim), dim);

  const Tensor largest = ops::reduce(Op::MAX, logits, dim);
  const Tensor is_bad = ops::sub(1.f, map(Op::LESS, map(Op::ABS, largest), INFINITE));
  ops::fail_where(is_bad, largest, CATEGORICAL, "the logits must hold no NaN and have a finite maximum, got {value}");
  return ops::with_index_bound(ops::cast(ops::select(is_bad, INFINITE, best), Type::U32), logits.shape()[dim]);
}

}  // namespace

template <NodeOrTensor Var>
Var rotary(const Var &x, u32 heads, u32 first_position, float base) {
  const Shape shape = x.shape();
  PRIMITIV_REQUIRE(shape.is_matrix() && heads > 0 && shape[0] % (2ULL * heads) == 0,
                   "rotary: needs [width,length] with an even width for each head, got {} and {} heads",
                   shape.to_string(), heads);
  PRIMITIV_REQUIRE(base > 0 && std::isfinite(base), "rotary: the base must be positive and finite, got {}", base);
  return unary(
      "rotary", x, KEEP_NONE, [=](const Tensor &values) { return turn(values, heads, first_position, base, 1); },
      [=](Backward &b) { return turn(b.gy(), heads, first_position, base, -1); });
}
PRIMITIV_FOR_BOTH(rotary, u32, u32, float)

namespace random {

template <NodeOrTensor Var>
Var categorical(const Var &logits, u32 dim, const SamplingOptions &options) {
  check_dim(CATEGORICAL, dim);
  require_numbers(CATEGORICAL, typing_of(logits).type);
  PRIMITIV_REQUIRE(options.temperature >= 0 && std::isfinite(options.temperature),
                   "{}: the temperature must be 0 or more, and finite, got {}", CATEGORICAL, options.temperature);
  PRIMITIV_REQUIRE(options.top_p > 0 && options.top_p <= 1, "{}: top_p must be in (0, 1], got {}", CATEGORICAL,
                   options.top_p);
  return apply<Var>(
      {CATEGORICAL, logits.shape().resize_dim(dim, 1), NO_GRADIENT, TypeRule::exactly({Type::U32}), IN_ORDER},
      {&logits}, [=](Forward &f) { return sample(f.x(0), dim, options); }, no_backward);
}
PRIMITIV_FOR_BOTH(categorical, u32, const SamplingOptions &)

template <NodeOrTensor Var>
Var categorical(const Var &logits, u32 dim) {
  return categorical(logits, dim, {});
}
PRIMITIV_FOR_BOTH(categorical, u32)

}  // namespace random
}  // namespace primitiv::functions
