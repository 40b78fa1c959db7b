#include "primitiv/autodiff/trace.h"

#include <deque>
#include <unordered_map>

#include "primitiv/autodiff/gradient_accumulator.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

using ops::BATCH;
using ops::u32;

struct Note {
  Tensor y;
  std::vector<Tensor> operands;
  Trace::Rule rule;
};

/// Of all open traces. An outer one also sees how an inner one computes its gradients.
thread_local std::deque<Note> notes;

const Value *value_of(const Tensor &x) { return TensorInternals::value(x).get(); }

/// Adds the gradient of the view `x` to `sum`, which is that of its whole flat value. The cost follows the view's size.
void add_view_gradient(GradientAccumulator &sum, const Tensor &x, const Tensor &gradient) {
  Shape distinct = x.shape();
  for (u32 axis = 0; axis <= BATCH; ++axis) {
    if (TensorInternals::strides(x)[axis] == 0) distinct = ops::resized(distinct, axis, 1);
  }
  const Tensor everywhere = ops::expand(gradient, ops::broadcast_shape(gradient.shape(), x.shape()));
  Tensor g = ops::sum_to(everywhere, distinct);
  const u32 size = value_of(x)->size, count = distinct.size();
  Tensor places = ops::strided(ops::positions(x.device(), {size}, 0), distinct, TensorInternals::strides(x),
                               TensorInternals::offset(x));
  // In the order of their strides, the axes of a transposed view are contiguous.
  for (u32 first = 0; first < BATCH; ++first) {
    for (u32 second = first + 1; second <= BATCH; ++second) {
      const ops::Strides &strides = TensorInternals::strides(places);
      if (strides[second] == 0 || strides[second] >= strides[first]) continue;
      g = ops::swap_axes(g, first, second);
      places = ops::swap_axes(places, first, second);
    }
  }
  g = ops::reshape(g, {count});
  if (const plan::View view = TensorInternals::view(places); view.is_contiguous()) {
    sum.add_slice(g, 0, view.offset);
  } else {
    sum.add_at(g, ops::reshape(places, {count}), 0);
  }
}

}  // namespace

Trace::Trace() : first_note_(notes.size()) { ++open_traces_; }

Trace::~Trace() {
  if (--open_traces_ == 0) notes.resize(first_note_);
}

Tensor Trace::note(const Tensor &y, std::vector<Tensor> operands, Rule rule) {
  notes.push_back({y, std::move(operands), std::move(rule)});
  return y;
}

Tensor Trace::input(const Tensor &x) { return inputs_.emplace_back(ops::copy(x)); }

std::vector<Tensor> Trace::gradients(const char *name, std::span<const Tensor> results,
                                     std::span<const Tensor> result_gradients) const {
  // The values that depend on an input, each with its flat gradient so far.
  std::unordered_map<const Value *, GradientAccumulator> sums;
  const auto start_sum = [&](const Tensor &x) {
    sums.try_emplace(value_of(x), Shape({value_of(x)->size}), x.device());
  };
  const auto varies = [&](const Tensor &x) { return x.valid() && sums.contains(value_of(x)); };
  for (const Tensor &x : inputs_) start_sum(x);
  std::vector<const Note *> path;
  for (std::size_t i = first_note_; i < notes.size(); ++i) {
    if (std::ranges::none_of(notes[i].operands, varies)) continue;
    PRIMITIV_REQUIRE(notes[i].y.valid(), "{}: it cannot be differentiated twice, since it reads a value on the host",
                     name);
    start_sum(notes[i].y);
    path.push_back(&notes[i]);
  }

  const auto add = [&](const Tensor &x, const Tensor &gradient) {
    if (gradient.valid() && varies(x)) add_view_gradient(sums.at(value_of(x)), x, gradient);
  };
  const auto take = [&](const Tensor &y) {
    GradientAccumulator &sum = sums.at(value_of(y));
    return sum.empty() ? Tensor()
                       : ops::strided(sum.take(), y.shape(), TensorInternals::strides(y), TensorInternals::offset(y));
  };
  for (std::size_t i = 0; i < results.size(); ++i) add(results[i], result_gradients[i]);
  for (; !path.empty(); path.pop_back()) {
    const auto &[y, operands, rule] = *path.back();
    const Tensor gy = take(y);
    for (std::size_t i = 0; gy.valid() && i < operands.size(); ++i) {
      if (varies(operands[i])) add(operands[i], rule(i, gy));
    }
  }
  std::vector<Tensor> all(inputs_.size());
  std::ranges::transform(inputs_, all.begin(), take);
  return all;
}

}  // namespace primitiv::detail
