// Meter's running sum uses Kahan summation, so that it stays accurate however long the loop.
#include "primitiv/train/meter.h"

#include <cmath>
#include <limits>

#include "primitiv/base/require.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::nn {

using ops::Op;

void Meter::add(const Tensor &values, float weight) {
  PRIMITIV_REQUIRE(weight > 0 && std::isfinite(weight), "Meter::add: the weight must be positive and finite, got {}",
                   weight);
  const ops::Origin origin("Meter::add");
  if (!sum_.valid()) {
    // Uploaded rather than constant, so that the first step has the plan of all the others.
    const float zero = 0;
    sum_ = ops::upload(values.device(), {}, &zero);
    lost_ = ops::upload(values.device(), {}, &zero);
  }
  const Tensor term = ops::add(ops::mul(weight, ops::reduce(Op::ADD, values, 0, ops::BATCH)), lost_);
  const Tensor sum = ops::add(sum_, term);
  const Tensor is_finite = ops::map(Op::LESS, ops::map(Op::ABS, sum), std::numeric_limits<float>::infinity());
  lost_ = ops::select(is_finite, ops::sub(term, ops::sub(sum, sum_)), 0.0f);
  sum_ = sum;
  count_ += static_cast<double>(weight) * values.shape().size();
}

void Meter::add_hits(const Tensor &scores, const std::vector<std::uint32_t> &labels) {
  const Shape shape = scores.shape(), reduced = shape.resize_dim(0, 1);
  PRIMITIV_REQUIRE(labels.size() == reduced.size(), "Meter::add_hits: the scores {} need {} labels, got {}",
                   shape.to_string(), reduced.size(), labels.size());
  for (const std::uint32_t label : labels) {
    PRIMITIV_REQUIRE(label < shape[0], "Meter::add_hits: a label must be below {}, got {}", shape[0], label);
  }
  const ops::Origin origin("Meter::add_hits");
  const Tensor largest = ops::reduce(Op::MAX, scores, 0), best = ops::first_index_of(scores, largest, 0);
  const Tensor has_no_nan = ops::map(Op::EQUAL, largest, largest);
  add(ops::mul(has_no_nan, ops::map(Op::EQUAL, best, ops::indices(scores.device(), reduced, labels))));
}

double Meter::sum() const { return sum_.valid() ? double{sum_.to_float()} + lost_.to_float() : 0; }

double Meter::mean() const {
  PRIMITIV_REQUIRE(count_ > 0, "Meter::mean: nothing has been added");
  return sum() / count_;
}

}  // namespace primitiv::nn
