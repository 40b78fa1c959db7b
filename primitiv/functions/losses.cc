#include "primitiv/functions/losses.h"

#include "primitiv/autodiff/trace.h"
#include "primitiv/functions/comparison.h"
#include "primitiv/functions/define.h"
#include "primitiv/functions/indexing.h"
#include "primitiv/functions/rearrange.h"
#include "primitiv/functions/reductions.h"
#include "primitiv/tensor/ops/checks.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;

/// The mean of `term(x, target)`, whose derivative in argument i is `slope(i, x, target)`. They may capture `setting`.
template <NodeOrTensor Var, typename Term, typename Slope>
Var mean_loss(const char *name, const Var &x, const Var &target, Term term, Slope slope, float setting = 0) {
  PRIMITIV_REQUIRE(x.shape().has_same_dims(target.shape()), "{}: dims must be equal, got {} and {}", name,
                   x.shape().to_string(), target.shape().to_string());
  const u32 batch = common_batch(name, x.shape(), target.shape());
  const float share = 1 / static_cast<float>(x.shape().volume() * batch);
  return apply<Var>(
      {name, Shape(), KEEP_X, {Promotion::STATISTIC}, batch == 1 ? by_sample(setting) : Batching()}, {&x, &target},
      [=](Forward &f) { return ops::reduce(Op::ADD, term(f.x(0), f.x(1)), 0, batch == 1 ? BATCH - 1 : BATCH) * share; },
      [=](Backward &b) {
        const Shape terms = ops::broadcast_shape(b.x(0).shape(), b.x(1).shape());
        for (const std::size_t i : {0, 1}) {
          if (b.wants(i)) b.gx(i).add(ops::expand(slope(i, b.x(0), b.x(1)), terms) * (b.gy() * share));
        }
      });
}

/// The error, held within `delta` of 0. Exactly at that distance its own slope is 0, as in PyTorch.
Tensor huber_slope(const Tensor &error, float delta) {
  return Trace::with_gradient(
      error, [&] { return map(Op::MIN, map(Op::MAX, error, -delta), delta); },
      [error, delta](const Tensor &, const Tensor &gy) {
        return ops::select(map(Op::LESS, abs(error), delta), gy, 0.f);
      });
}

void check_options(const CrossEntropyOptions &options, u32 classes) {
  const auto &[weights, smoothing, ignored] = options;
  PRIMITIV_REQUIRE(weights.empty() || weights.size() == classes,
                   "cross_entropy: {} classes need as many weights, got {}", classes, weights.size());
  for (const float weight : weights) {
    PRIMITIV_REQUIRE(weight >= 0 && std::isfinite(weight),
                     "cross_entropy: a weight must be 0 or more, and finite, got {}", weight);
  }
  PRIMITIV_REQUIRE(smoothing >= 0 && smoothing <= 1, "cross_entropy: the label smoothing must be in [0, 1], got {}",
                   smoothing);
}

/// The labels, with class 0 in the place of those that are no class. Fails on any of those but the ignored one.
template <NodeOrTensor Var>
Var checked_labels(const Var &labels, u32 classes, std::optional<u32> ignored) {
  constexpr const char *NAME = "cross_entropy";
  const auto code_of = [](u32 id) { return plan::encode_index(std::min(id, plan::INDEX_LIMIT)); };
  const auto forward = [=](Forward &f) {
    const Tensor &given = f.x(0);
    if (ops::index_bound(given) <= classes) return given;
    const Tensor is_class = map(Op::LESS, given, code_of(classes));
    const bool may_ignore = ignored.value_or(plan::INDEX_LIMIT) < plan::INDEX_LIMIT;
    const Tensor is_bad =
        may_ignore ? ops::select(is_class, 0.f, map(Op::NOT_EQUAL, given, code_of(*ignored))) : ops::sub(1.f, is_class);
    ops::fail_where(is_bad, map(Op::FROM_INDEX, given), NAME, "labels must be below {limit}, got {value}", classes);
    return ops::with_index_bound(ops::cast(ops::select(is_class, given, code_of(0)), Type::U32), classes);
  };
  return apply<Var>({NAME, labels.shape(), NO_GRADIENT, TypeRule::exactly({Type::U32})}, {&labels}, forward,
                    no_backward);
}

template <NodeOrTensor Var>
Var total(const Var &x) {
  return batch::sum(sum(flatten(x), 0));
}

/// `cross_entropy` of valid labels, of which only those count where `counts` is 1.
template <NodeOrTensor Var>
Var weighted_cross_entropy(const Var &logits, const Var &labels, const Var &counts, u32 dim,
                           const CrossEntropyOptions &options) {
  const u32 classes = logits.shape()[dim];
  check_options(options, classes);
  const Shape row = Shape().resize_dim(dim, classes);
  const Var by_class = options.class_weights.empty()
                           ? constant_beside(logits, 1, row)
                           : input_beside(logits, input_tensor(row, options.class_weights, &logits.device()));
  const Var by_label =
      options.class_weights.empty() ? counts : where(counts, sum(one_hot(labels, dim, classes) * by_class, dim), 0);
  Var losses = by_label * softmax_cross_entropy(logits, labels, dim);
  if (const float smoothing = options.label_smoothing; smoothing > 0) {
    const Var surprises = logsumexp(logits, dim) - cast(logits, ElementType::F32);
    losses = (1 - smoothing) * losses + smoothing * mean(surprises * by_class, dim);
  }
  const Var weight = total(by_label);
  return total(where(counts, losses, 0)) / where(weight, weight, 1);
}

}  // namespace

template <NodeOrTensor Var>
Var mean_squared_error(const Var &x, const Var &target) {
  return mean_loss(
      "mean_squared_error", x, target,
      [](const Tensor &a, const Tensor &b) {
        const Tensor error = a - b;
        return error * error;
      },
      [](std::size_t i, const Tensor &a, const Tensor &b) { return (a - b) * (i == 0 ? 2 : -2); });
}
template Node mean_squared_error(const Node &, const Node &);
template Tensor mean_squared_error(const Tensor &, const Tensor &);

template <NodeOrTensor Var>
Var huber_loss(const Var &x, const Var &target, float delta) {
  PRIMITIV_REQUIRE(delta > 0 && std::isfinite(delta), "huber_loss: delta must be positive and finite, got {}", delta);
  return mean_loss(
      "huber_loss", x, target,
      [delta](const Tensor &a, const Tensor &b) {
        const Tensor error = a - b, slope = huber_slope(error, delta);
        return slope * (error - 0.5f * slope);
      },
      [delta](std::size_t i, const Tensor &a, const Tensor &b) { return huber_slope(i == 0 ? a - b : b - a, delta); },
      delta);
}
template Node huber_loss(const Node &, const Node &, float);
template Tensor huber_loss(const Tensor &, const Tensor &, float);

template <NodeOrTensor Var>
Var sigmoid_cross_entropy(const Var &logits, const Var &targets) {
  return mean_loss(
      "sigmoid_cross_entropy", logits, targets,
      [](const Tensor &x, const Tensor &t) {
        return map(Op::WEIGH, t, softplus(-x)) + map(Op::WEIGH, 1 - t, softplus(x));
      },
      [](std::size_t i, const Tensor &x, const Tensor &t) { return i == 0 ? sigmoid(x) - t : -x; });
}
template Node sigmoid_cross_entropy(const Node &, const Node &);
template Tensor sigmoid_cross_entropy(const Tensor &, const Tensor &);

template <NodeOrTensor Var>
Var sequence_cross_entropy(const Var &logits, const std::vector<u32> &ids, std::optional<u32> ignored) {
  constexpr const char *NAME = "sequence_cross_entropy";
  const Shape shape = logits.shape(), columns({shape[0]}, shape.size() / shape[0]);
  PRIMITIV_REQUIRE(ids.size() == columns.batch(), "{}: {} needs an id for each of its {} columns, got {}", NAME,
                   shape.to_string(), columns.batch(), ids.size());
  std::vector<u32> classes(ids.size());
  std::vector<float> counts(ids.size());
  u32 counted = 0;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] == ignored) continue;
    PRIMITIV_REQUIRE(ids[i] < shape[0], "{}: ids must be below {}, got {} at position {}", NAME, shape[0], ids[i], i);
    classes[i] = ids[i];
    counts[i] = 1;
    ++counted;
  }
  const Var samples = apply<Var>(
      {NAME, columns}, {&logits}, [=](Forward &f) { return ops::reshape(f.x(0), columns); },
      [=](Backward &b) { b.gx(0).add(ops::reshape(b.gy(), shape)); });
  const Var losses = softmax_cross_entropy(samples, classes, 0);
  const float share = counted > 0 ? 1 / static_cast<float>(counted) : 0;
  return apply<Var>(
      {NAME, Shape()}, {&losses},
      [counts = std::move(counts), share](Forward &f) {
        const Tensor mask = ops::upload(f.x(0).device(), f.x(0).shape(), counts.data());
        f.save(mask);
        return ops::reduce(Op::ADD, ops::select(mask, f.x(0), 0.f), 0, BATCH) * share;
      },
      [share](Backward &b) { b.gx(0).add(ops::select(b.saved[0], b.gy() * share, 0.f)); });
}
PRIMITIV_FOR_BOTH(sequence_cross_entropy, const std::vector<u32> &, std::optional<u32>)

template <NodeOrTensor Var, std::same_as<Var> Labels>
Var cross_entropy(const Var &logits, const Labels &labels, u32 dim, const CrossEntropyOptions &options) {
  check_dim("cross_entropy", dim);
  const Shape shape = logits.shape();
  PRIMITIV_REQUIRE(labels.type() == ElementType::U32 && labels.shape() == shape.resize_dim(dim, 1),
                   "cross_entropy: {} with its classes along dim {} needs U32 labels of {}, got {} of {}",
                   shape.to_string(), dim, shape.resize_dim(dim, 1).to_string(), name_of(typing_of(labels).type),
                   labels.shape().to_string());
  const Var classes = checked_labels(labels, shape[dim], options.ignored);
  // A label that had to be replaced does not count.
  Var counts = equal(labels, classes);
  if (options.ignored.value_or(shape[dim]) < shape[dim]) {
    counts =
        counts * not_equal(labels, input_beside(logits, input_ids_tensor({}, {*options.ignored}, &logits.device())));
  }
  return weighted_cross_entropy(logits, classes, counts, dim, options);
}
template Node cross_entropy(const Node &, const Node &, u32, const CrossEntropyOptions &);
template Tensor cross_entropy(const Tensor &, const Tensor &, u32, const CrossEntropyOptions &);

template <NodeOrTensor Var>
Var cross_entropy(const Var &logits, const std::vector<u32> &labels, u32 dim, const CrossEntropyOptions &options) {
  check_dim("cross_entropy", dim);
  const Shape places = logits.shape().resize_dim(dim, 1);
  const u32 classes = logits.shape()[dim];
  PRIMITIV_REQUIRE(labels.size() == places.size(),
                   "cross_entropy: {} with its classes along dim {} needs {} labels, got {}",
                   logits.shape().to_string(), dim, places.size(), labels.size());
  std::vector<u32> ids(labels.size());
  std::vector<float> counts(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] == options.ignored) continue;
    PRIMITIV_REQUIRE(labels[i] < classes, "cross_entropy: labels must be below {}, got {} at position {}", classes,
                     labels[i], i);
    ids[i] = labels[i];
    counts[i] = 1;
  }
  Device *device = &logits.device();
  const Var counted =
      options.ignored ? input_beside(logits, input_tensor(places, counts, device)) : constant_beside(logits, 1, places);
  return weighted_cross_entropy(logits, input_beside(logits, input_ids_tensor(places, ids, device)), counted, dim,
                                options);
}
PRIMITIV_FOR_BOTH(cross_entropy, const std::vector<u32> &, u32, const CrossEntropyOptions &)

}  // namespace primitiv::functions
