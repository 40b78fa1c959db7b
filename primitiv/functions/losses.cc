#include "primitiv/functions/losses.h"

#include "primitiv/autodiff/losses.h"
#include "primitiv/autodiff/rearrange.h"
#include "primitiv/autodiff/softmax.h"
#include "primitiv/functions/comparison.h"
#include "primitiv/functions/define.h"
#include "primitiv/functions/indexing.h"
#include "primitiv/functions/rearrange.h"
#include "primitiv/functions/reductions.h"

namespace primitiv::functions {
namespace {

using namespace detail;

using autodiff::MeanLoss;

template <NodeOrTensor Var>
Var mean_loss(const char *name, MeanLoss::Kind kind, const Var &x, const Var &target, float delta = 0) {
  PRIMITIV_REQUIRE(x.shape().has_same_dims(target.shape()), "{}: dims must be equal, got {} and {}", name,
                   x.shape().to_string(), target.shape().to_string());
  const u32 batch = common_batch(name, x.shape(), target.shape());
  return apply<Var>({name, Shape(), {Promotion::STATISTIC}}, MeanLoss{kind, batch, delta}, {&x, &target});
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
  return mean_loss("mean_squared_error", MeanLoss::Kind::SQUARED_ERROR, x, target);
}
PRIMITIV_FOR_BOTH_2(mean_squared_error)

template <NodeOrTensor Var>
Var huber_loss(const Var &x, const Var &target, float delta) {
  PRIMITIV_REQUIRE(delta > 0 && std::isfinite(delta), "huber_loss: delta must be positive and finite, got {}", delta);
  return mean_loss("huber_loss", MeanLoss::Kind::HUBER, x, target, delta);
}
PRIMITIV_FOR_BOTH_2(huber_loss, float)

template <NodeOrTensor Var>
Var sigmoid_cross_entropy(const Var &logits, const Var &targets) {
  return mean_loss("sigmoid_cross_entropy", MeanLoss::Kind::SIGMOID_CROSS_ENTROPY, logits, targets);
}
PRIMITIV_FOR_BOTH_2(sigmoid_cross_entropy)

template <NodeOrTensor Var>
Var softmax_cross_entropy(const Var &x, const Var &t, u32 dim) {
  constexpr const char *NAME = "softmax_cross_entropy";
  check_dim(NAME, dim);
  const Shape logits = x.shape(), targets = t.shape();
  const bool has_labels = t.type() == ElementType::U32;
  PRIMITIV_REQUIRE(!has_labels || targets.has_same_dims(logits.resize_dim(dim, 1)),
                   "{}: the ids must have the dims of {} with 1 for dim {}, got {}", NAME, logits.to_string(), dim,
                   targets.to_string());
  PRIMITIV_REQUIRE(has_labels || logits.has_same_dims(targets), "{}: dims must be equal, got {} and {}", NAME,
                   logits.to_string(), targets.to_string());
  const Shape shape = logits.resize_dim(dim, 1).resize_batch(common_batch(NAME, logits, targets));
  if (has_labels)
    return apply<Var>({NAME, shape, {Promotion::STATISTIC, 1}}, autodiff::CrossEntropyWithLabels{dim}, {&x, &t});
  return apply<Var>({NAME, shape, {Promotion::STATISTIC}}, autodiff::CrossEntropyWithTargets{dim}, {&x, &t});
}
PRIMITIV_FOR_BOTH_2(softmax_cross_entropy, u32)

template <NodeOrTensor Var>
Var softmax_cross_entropy(const Var &x, const std::vector<u32> &ids, u32 dim) {
  constexpr const char *NAME = "softmax_cross_entropy";
  const Signature signature{NAME, picked_shape(NAME, x.shape(), ids, dim), {Promotion::STATISTIC}};
  return apply<Var>(signature, autodiff::CrossEntropyWithIds{dim, autodiff::SampleIds(ids)}, {&x});
}
PRIMITIV_FOR_BOTH(softmax_cross_entropy, const std::vector<u32> &, u32)

template <NodeOrTensor Var>
Var sequence_cross_entropy(const Var &logits, const std::vector<u32> &ids, std::optional<u32> ignored) {
  constexpr const char *NAME = "sequence_cross_entropy";
  const Shape shape = logits.shape(), columns({shape[0]}, shape.size() / shape[0]);
  PRIMITIV_REQUIRE(ids.size() == columns.batch(), "{}: {} needs an id for each of its {} columns, got {}", NAME,
                   shape.to_string(), columns.batch(), ids.size());
  std::vector<u32> classes(ids.size());
  std::vector<float> counts(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] == ignored) continue;
    PRIMITIV_REQUIRE(ids[i] < shape[0], "{}: ids must be below {}, got {} at position {}", NAME, shape[0], ids[i], i);
    classes[i] = ids[i];
    counts[i] = 1;
  }
  const Var samples = apply<Var>({NAME, columns}, autodiff::ReshapeWithBatch{columns}, {&logits});
  const Var losses = softmax_cross_entropy(samples, classes, 0);
  return apply<Var>({NAME, Shape()}, autodiff::MeanOfCounted{std::move(counts)}, {&losses});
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
  const autodiff::CheckLabels check{shape[dim], options.ignored.value_or(NONE)};
  const Var classes = apply<Var>({"cross_entropy", labels.shape(), TypeRule::exactly({Type::U32})}, check, {&labels});
  // A label that had to be replaced does not count.
  Var counts = equal(labels, classes);
  if (options.ignored.value_or(shape[dim]) < shape[dim]) {
    counts =
        counts * not_equal(labels, input_beside(logits, input_ids_tensor({}, {*options.ignored}, &logits.device())));
  }
  return weighted_cross_entropy(logits, classes, counts, dim, options);
}
PRIMITIV_FOR_BOTH_2(cross_entropy, u32, const CrossEntropyOptions &)

template <NodeOrTensor Var>
Var cross_entropy(const Var &logits, const std::vector<u32> &labels, u32 dim, const CrossEntropyOptions &options) {
  check_dim("cross_entropy", dim);
  const Shape places = logits.shape().resize_dim(dim, 1);
  const u32 classes = logits.shape()[dim];
  PRIMITIV_REQUIRE(labels.size() == places.size(),
                   "cross_entropy: {} with its classes along dim {} needs {} labels, got {}",
                   logits.shape().to_string(), dim, places.size(), labels.size());
  const auto bad =
      std::ranges::find_if(labels, [&](u32 label) { return label >= classes && label != options.ignored; });
  PRIMITIV_REQUIRE(bad == labels.end(), "cross_entropy: labels must be below {}, got {} at position {}", classes, *bad,
                   bad - labels.begin());
  Device *device = &logits.device();
  const auto loss = [&](const std::vector<u32> &ids, const Var &counted) {
    return weighted_cross_entropy(logits, input_beside(logits, input_ids_tensor(places, ids, device)), counted, dim,
                                  options);
  };
  // With a label for each pixel, copies of them would keep a GPU waiting.
  if (!options.ignored) return loss(labels, constant_beside(logits, 1, places));
  std::vector<u32> ids(labels.size());
  std::vector<float> counts(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] == options.ignored) continue;
    ids[i] = labels[i];
    counts[i] = 1;
  }
  return loss(ids, input_beside(logits, input_tensor(places, counts, device)));
}
PRIMITIV_FOR_BOTH(cross_entropy, const std::vector<u32> &, u32, const CrossEntropyOptions &)

}  // namespace primitiv::functions
