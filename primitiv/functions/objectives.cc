#include "primitiv/functions/objectives.h"

#include "primitiv/functions/define.h"
#include "primitiv/functions/reductions.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;

/// `share` times the sum of all elements.
Tensor scaled_total(const Tensor &terms, float share) { return ops::reduce(Op::ADD, terms, 0, BATCH) * share; }

/// The mean of `term(x, target)`, whose derivative in argument i is `slope(i, x, target)`.
template <NodeOrTensor Var>
Var mean_loss(const char *name, const Var &x, const Var &target, Tensor (*term)(const Tensor &, const Tensor &),
              Tensor (*slope)(std::size_t, const Tensor &, const Tensor &)) {
  PRIMITIV_REQUIRE(x.shape().has_same_dims(target.shape()), "{}: dims must be equal, got {} and {}", name,
                   x.shape().to_string(), target.shape().to_string());
  const float share = 1 / static_cast<float>(x.shape().volume() * common_batch(name, x.shape(), target.shape()));
  return apply<Var>(
      {name, Shape(), KEEP_X, {Gives::STATISTIC}}, {&x, &target},
      [=](Forward &f) { return scaled_total(term(f.x(0), f.x(1)), share); },
      [=](Backward &b) {
        const Shape terms = ops::broadcast_shape(b.x(0).shape(), b.x(1).shape());
        for (const std::size_t i : {0, 1}) {
          if (b.wants(i)) b.gx(i).add(ops::expand(slope(i, b.x(0), b.x(1)), terms) * (b.gy() * share));
        }
      });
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
        return scaled_total(ops::select(mask, f.x(0), 0.f), share);
      },
      [share](Backward &b) { b.gx(0).add(ops::select(b.saved[0], b.gy() * share, 0.f)); });
}
PRIMITIV_FOR_BOTH(sequence_cross_entropy, const std::vector<u32> &, std::optional<u32>)

}  // namespace primitiv::functions
