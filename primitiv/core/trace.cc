#include "primitiv/core/trace.h"

#include <deque>
#include <unordered_map>

#include "primitiv/core/access.h"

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

const Value *value_of(const Tensor &x) { return Access::value(x).get(); }

/// The gradient of the whole flat value, given that of its view `x`.
Tensor spread(const Tensor &gradient, const Tensor &x) {
  Shape distinct = x.shape();
  for (u32 axis = 0; axis <= BATCH; ++axis) {
    if (Access::strides(x)[axis] == 0) distinct = ops::resized(distinct, axis, 1);
  }
  const Tensor everywhere = ops::expand(gradient, ops::broadcast_shape(gradient.shape(), x.shape()));
  Tensor g = ops::sum_to(everywhere, distinct);
  const u32 size = value_of(x)->size, count = distinct.size();
  Tensor places = ops::strided(ops::positions(x.device(), {size}, 0), distinct, Access::strides(x), Access::offset(x));
  // In the order of their strides, the axes of a transposed view are contiguous.
  for (u32 first = 0; first < BATCH; ++first) {
    for (u32 second = first + 1; second <= BATCH; ++second) {
      const ops::Strides &strides = Access::strides(places);
      if (strides[second] == 0 || strides[second] >= strides[first]) continue;
      g = ops::swap_axes(g, first, second);
      places = ops::swap_axes(places, first, second);
    }
  }
  g = ops::reshape(g, {count});
  if (const plan::View view = Access::view(places); view.is_contiguous())
    return ops::pad(g, 0, view.offset, size - view.offset - count, 0);
  return ops::scatter_add(ops::constant(x.device(), {size}, 0), g, ops::reshape(places, {count}), 0);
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
  std::unordered_map<const Value *, Tensor> sums;
  const auto varies = [&](const Tensor &x) { return x.valid() && sums.contains(value_of(x)); };
  for (const Tensor &x : inputs_) sums[value_of(x)];
  std::vector<const Note *> path;
  for (std::size_t i = first_note_; i < notes.size(); ++i) {
    if (std::ranges::none_of(notes[i].operands, varies)) continue;
    PRIMITIV_REQUIRE(notes[i].y.valid(), "{}: it cannot be differentiated twice, since it reads a value on the host",
                     name);
    sums[value_of(notes[i].y)];
    path.push_back(&notes[i]);
  }

  const auto add = [&](const Tensor &x, const Tensor &gradient) {
    if (!gradient.valid() || !varies(x)) return;
    Tensor &sum = sums[value_of(x)];
    sum = sum.valid() ? ops::add(sum, spread(gradient, x)) : spread(gradient, x);
  };
  const auto take = [&](const Tensor &y) {
    const Tensor flat = std::exchange(sums[value_of(y)], {});
    return flat.valid() ? ops::strided(flat, y.shape(), Access::strides(y), Access::offset(y)) : flat;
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
