#include "primitiv/functions/reductions.h"

#include <limits>

#include "primitiv/autodiff/trace.h"
#include "primitiv/base/rounding.h"
#include "primitiv/functions/define.h"
#include "primitiv/tensor/ops/checks.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;

template <NodeOrTensor Var>
Var sum_along(const char *name, const Var &x, u32 axis) {
  return apply<Var>(
      {name, ops::resized(x.shape(), axis, 1), KEEP_NONE, {Promotion::STATISTIC}, by_sample_along(axis)}, {&x},
      [axis](Forward &f) { return ops::sum(f.x(0), axis); }, [](Backward &b) { b.gx(0).add(b.gy()); });
}

/// Sums short runs one element after another, and then the runs' totals likewise.
Tensor running_sums(const Tensor &x, u32 dim) {
  constexpr u32 RUN = 8;
  const Shape shape = x.shape();
  const u32 inner = shape.lower_volume(dim), length = shape[dim], outer = shape.size() / inner / length;
  if (length == 1) return x;
  const u32 run = std::min(RUN, length), runs = divide_up(length, run);
  const Tensor padded = ops::pad(ops::reshape(x, {inner, length, outer}), 1, 0, run * runs - length, 0);
  const Tensor cut = ops::reshape(padded, {inner, run, runs, outer});
  Tensor sum;
  if (runs > 1) sum = ops::pad(running_sums(ops::slice(ops::sum(cut, 1), 2, 0, runs - 1), 2), 2, 1, 0, 0);
  std::vector<Tensor> sums;
  for (u32 i = 0; i < run; ++i) {
    const Tensor next = ops::slice(cut, 1, i, i + 1);
    sums.push_back(sum = sum.valid() ? ops::add(sum, next) : next);
  }
  return ops::reshape(ops::slice(ops::reshape(ops::concat(sums, 1), padded.shape()), 1, 0, length), shape);
}

/// 1 where an element's coordinate along `dim` is the index, else 0.
Tensor one_hot(const Shape &shape, const Tensor &index, u32 dim) {
  return map(Op::EQUAL, ops::positions(index.device(), shape, dim), index);
}

template <NodeOrTensor Var>
Var extreme(const char *name, Op op, const Var &x, u32 dim) {
  check_dim(name, dim);
  return apply<Var>(
      {name, x.shape().resize_dim(dim, 1), KEEP_X | KEEP_Y, {}, by_sample(dim)}, {&x},
      [op, dim](Forward &f) { return ops::reduce(op, f.x(0), dim); },
      [dim](Backward &b) { b.gx(0).add(ops::extreme_gradient(b.x(0), b.y(), b.gy(), dim, dim)); });
}

/// The gradient of a probability of 0 does not count, even if it is infinite, as it is in an entropy.
Tensor softmax_gradient(const Tensor &y, const Tensor &gy, u32 dim) {
  const Tensor expected = ops::sum(map(Op::WEIGH_BOTH, gy, y), dim);
  return map(Op::WEIGH_BOTH, ops::sub(gy, expected), y);
}

/// The two numbers per row from which softmax follows: logsumexp is shift + log(total). The gradients `weigh` it, so
/// that a row which the loss ignores gets zeros even if it has no softmax, as a row of -infinity has none.
struct Normalizer {
  static Normalizer of(Forward &f, u32 dim) {
    const Tensor largest = ops::reduce(Op::MAX, f.x(0), dim);
    const Tensor is_infinite = map(Op::EQUAL, abs(largest), std::numeric_limits<float>::infinity());
    const Tensor shift = ops::select(is_infinite, 0.0f, largest);
    const Tensor total = ops::sum(exp(ops::sub(f.x(0), shift)), dim);
    f.save(shift);
    f.save(total);
    return {shift, total, dim};
  }
  static Normalizer of(Backward &b, u32 dim) { return {b.saved[0], b.saved[1], dim}; }

  Tensor softmax(const Tensor &x) const {
    return Trace::with_gradient(
        x, [&] { return ops::mul(exp(ops::sub(x, shift)), 1 / total); },
        [along = dim](const Tensor &y, const Tensor &gy) { return softmax_gradient(y, gy, along); });
  }
  Tensor log_softmax(const Tensor &x) const { return ops::sub(ops::sub(x, shift), log(total)); }

  Tensor shift, total;
  u32 dim;
};

/// -log_softmax of argument 0 at the index codes, and its gradient.
Tensor loss_at(Forward &f, const Tensor &index, u32 dim) {
  const Normalizer rows = Normalizer::of(f, dim);
  // A sum picks the logit, since unlike a gather it joins the row's kernel.
  const Tensor logit = ops::sum(ops::select(one_hot(f.x(0).shape(), index, dim), f.x(0), 0.0f), dim);
  return log(rows.total) - (logit - rows.shift);
}

void add_gradient_at(Backward &b, const Tensor &gy, const Tensor &index, u32 dim) {
  const Tensor softmax = Normalizer::of(b, dim).softmax(b.x(0));
  b.gx(0).add(weigh(gy, softmax - one_hot(softmax.shape(), index, dim)));
}

}  // namespace

template <NodeOrTensor Var>
Var sum(const Var &x, u32 dim) {
  check_dim("sum", dim);
  return sum_along("sum", x, dim);
}
PRIMITIV_FOR_BOTH(sum, u32)

template <NodeOrTensor Var>
Var mean(const Var &x, u32 dim) {
  check_dim("mean", dim);
  return sum_along("mean", x, dim) / static_cast<float>(x.shape()[dim]);
}
PRIMITIV_FOR_BOTH(mean, u32)

template <NodeOrTensor Var>
Var cumsum(const Var &x, u32 dim) {
  check_dim("cumsum", dim);
  return unary(
      "cumsum", x, KEEP_NONE, [dim](const Tensor &v) { return running_sums(v, dim); },
      [dim](Backward &b) { return ops::flip(running_sums(ops::flip(b.gy(), dim), dim), dim); }, by_sample(dim),
      Promotion::STATISTIC);
}
PRIMITIV_FOR_BOTH(cumsum, u32)

template <NodeOrTensor Var>
Var max(const Var &x, u32 dim) {
  return extreme("max", Op::MAX, x, dim);
}
PRIMITIV_FOR_BOTH(max, u32)

template <NodeOrTensor Var>
Var min(const Var &x, u32 dim) {
  return extreme("min", Op::MIN, x, dim);
}
PRIMITIV_FOR_BOTH(min, u32)

template <NodeOrTensor Var>
Var sum(const std::vector<const Var *> &xs) {
  PRIMITIV_REQUIRE(!xs.empty(), "sum: the container must not be empty");
  PRIMITIV_REQUIRE(std::ranges::count(xs, nullptr) == 0, "sum: an element is a null pointer");
  Var total = +*xs[0];
  for (const Var *x : std::span(xs).subspan(1)) total = total + *x;
  return total;
}
template Node sum(const std::vector<const Node *> &);
template Tensor sum(const std::vector<const Tensor *> &);

template <NodeOrTensor Var>
Var mean(const std::vector<const Var *> &xs) {
  PRIMITIV_REQUIRE(!xs.empty(), "mean: the container must not be empty");
  return sum(xs) / static_cast<float>(xs.size());
}
template Node mean(const std::vector<const Node *> &);
template Tensor mean(const std::vector<const Tensor *> &);

template <NodeOrTensor Var>
Var logsumexp(const Var &x, u32 dim) {
  check_dim("logsumexp", dim);
  return apply<Var>(
      {"logsumexp", x.shape().resize_dim(dim, 1), KEEP_X, {Promotion::STATISTIC}, by_sample(dim)}, {&x},
      [dim](Forward &f) {
        const Normalizer rows = Normalizer::of(f, dim);
        return rows.shift + log(rows.total);
      },
      [dim](Backward &b) { b.gx(0).add(weigh(b.gy(), Normalizer::of(b, dim).softmax(b.x(0)))); });
}
PRIMITIV_FOR_BOTH(logsumexp, u32)

template <NodeOrTensor Var>
Var softmax(const Var &x, u32 dim) {
  check_dim("softmax", dim);
  return apply<Var>(
      {"softmax", x.shape(), KEEP_Y, {}, by_sample(dim)}, {&x},
      [dim](Forward &f) { return Normalizer::of(f, dim).softmax(f.x(0)); },
      [dim](Backward &b) { b.gx(0).add(softmax_gradient(b.y(), b.gy(), dim)); });
}
PRIMITIV_FOR_BOTH(softmax, u32)

template <NodeOrTensor Var>
Var log_softmax(const Var &x, u32 dim) {
  check_dim("log_softmax", dim);
  return apply<Var>(
      {"log_softmax", x.shape(), KEEP_Y, {}, by_sample(dim)}, {&x},
      [dim](Forward &f) { return Normalizer::of(f, dim).log_softmax(f.x(0)); },
      [dim](Backward &b) { b.gx(0).add(b.gy() - weigh(ops::sum(b.gy(), dim), exp(b.y()))); });
}
PRIMITIV_FOR_BOTH(log_softmax, u32)

template <NodeOrTensor Var>
Var softmax_cross_entropy(const Var &x, const Var &t, u32 dim) {
  const char *name = "softmax_cross_entropy";
  check_dim(name, dim);
  if (t.type() == ElementType::U32) {
    PRIMITIV_REQUIRE(t.shape().has_same_dims(x.shape().resize_dim(dim, 1)),
                     "{}: the ids must have the dims of {} with 1 for dim {}, got {}", name, x.shape().to_string(), dim,
                     t.shape().to_string());
    const Signature signature{name,
                              t.shape().resize_batch(common_batch(name, x.shape(), t.shape())),
                              KEEP_X,
                              {Promotion::STATISTIC, 1},
                              by_sample(dim)};
    // The error is reported once. A bad label must not pass for a good one after that, in the loss or in an update.
    const u32 classes = x.shape()[dim];
    const auto is_valid = [bound = plan::encode_index(std::min(classes, plan::INDEX_LIMIT))](const Tensor &labels) {
      return map(Op::LESS, labels, bound);
    };
    const auto forward = [=](Forward &f) {
      const Tensor labels = ops::checked_index_codes(name, f.x(1), classes);
      return ops::select(is_valid(labels), loss_at(f, labels, dim), std::numeric_limits<float>::quiet_NaN());
    };
    const auto backward = [=](Backward &b) {
      add_gradient_at(b, ops::select(is_valid(b.x(1)), b.gy(), 0.f), b.x(1), dim);
    };
    return apply<Var>(signature, {&x, &t}, forward, backward);
  }
  PRIMITIV_REQUIRE(x.shape().has_same_dims(t.shape()), "{}: dims must be equal, got {} and {}", name,
                   x.shape().to_string(), t.shape().to_string());
  return apply<Var>(
      {name,
       elementwise_shape(name, x.shape(), t.shape()).resize_dim(dim, 1),
       KEEP_X,
       {Promotion::STATISTIC},
       by_sample(dim)},
      {&x, &t},
      [dim](Forward &f) { return ops::sum(map(Op::WEIGH, f.x(1), -Normalizer::of(f, dim).log_softmax(f.x(0))), dim); },
      [dim](Backward &b) {
        const Normalizer rows = Normalizer::of(b, dim);
        if (b.wants(0)) b.gx(0).add(weigh(b.gy(), weigh(ops::sum(b.x(1), dim), rows.softmax(b.x(0))) - b.x(1)));
        if (b.wants(1)) b.gx(1).add(weigh(b.gy(), -rows.log_softmax(b.x(0))));
      });
}
template Node softmax_cross_entropy(const Node &, const Node &, u32);
template Tensor softmax_cross_entropy(const Tensor &, const Tensor &, u32);

template <NodeOrTensor Var>
Var softmax_cross_entropy(const Var &x, const std::vector<u32> &ids, u32 dim) {
  const char *name = "softmax_cross_entropy";
  const Signature signature{
      name, picked_shape(name, x.shape(), ids, dim), KEEP_X, {Promotion::STATISTIC}, SampleIds::batching(ids, dim)};
  return apply<Var>(
      signature, {&x},
      [dim, own = SampleIds(ids)](Forward &f) {
        const Tensor index = own.codes(f);
        Tensor loss = loss_at(f, index, dim);
        f.save(index);
        return loss;
      },
      [dim](Backward &b) { add_gradient_at(b, b.gy(), b.saved[2], dim); });
}
PRIMITIV_FOR_BOTH(softmax_cross_entropy, const std::vector<u32> &, u32)

namespace batch {

template <NodeOrTensor Var>
Var sum(const Var &x) {
  return sum_along("batch::sum", x, BATCH);
}
PRIMITIV_FOR_BOTH(sum)

template <NodeOrTensor Var>
Var mean(const Var &x) {
  return sum_along("batch::mean", x, BATCH) / static_cast<float>(x.shape().batch());
}
PRIMITIV_FOR_BOTH(mean)

template <NodeOrTensor Var>
Var normalize(const Var &x) {
  if (!x.shape().has_batch()) return x;
  // The second mean is what the first lost to rounding.
  return in_float32("batch::normalize", x, [](const Var &wide) {
    const Var rough = wide - mean(wide), deviation = rough - mean(rough);
    return deviation / sqrt(sum(deviation * deviation) / static_cast<float>(wide.shape().batch() - 1) + 1e-8f);
  });
}
PRIMITIV_FOR_BOTH(normalize)

}  // namespace batch
}  // namespace primitiv::functions
