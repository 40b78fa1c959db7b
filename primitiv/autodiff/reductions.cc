#include "primitiv/autodiff/reductions.h"

#include <limits>

#include "primitiv/autodiff/indexing.h"
#include "primitiv/base/rounding.h"
#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/checks.h"
#include "primitiv/tensor/ops/loop_costs.h"
#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;

Tensor extreme_gradient(const Tensor &x, const Tensor &y, const Tensor &gy, u32 first, u32 last) {
  Shape row;
  for (u32 axis = first; axis <= std::min(last, BATCH); ++axis) {
    row = ops::resized(row, axis, ops::extent(x.shape(), axis));
  }
  const Tensor positions = ops::expand(ops::reshape(ops::positions(x.device(), {row.size()}, 0), row), x.shape());
  const Tensor candidates = ops::select(ops::map(Op::ATTAINS, x, y), positions, std::numeric_limits<float>::infinity());
  return ops::select(equal(positions, ops::reduce(Op::MIN, candidates, first, last)), gy, 0.f);
}

/// The running sums of `runs` {inner, run, ...} along dim 1, which start from `sum` if that is valid.
Tensor sums_within_runs(const Tensor &runs, Tensor sum) {
  const u32 inner = runs.shape()[0], run = runs.shape()[1];
  // Storing each place of the runs by itself would scatter a GPU's writes. There, each element adds up its own sum.
  constexpr u32 SHORTEST_WRITE = 8;
  const bool sums_each = inner < SHORTEST_WRITE && ops::compiles_loops(runs.device());
  const Tensor place = ops::positions(runs.device(), runs.shape(), 1);
  std::vector<Tensor> sums;
  for (u32 i = 0; i < run; ++i) {
    const Tensor next = ops::slice(runs, 1, i, i + 1);
    const Tensor term = sums_each ? ops::select(ops::is_below(place, i), 0.f, next) : next;
    sums.push_back(sum = sum.valid() ? sum + term : term);
  }
  return sums_each ? sum : ops::concat(sums, 1);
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
  return ops::reshape(ops::slice(ops::reshape(sums_within_runs(cut, sum), padded.shape()), 1, 0, length), shape);
}

}  // namespace

void Reduce::backward(Backward &b) const {
  b.gx(0).add(op == Op::ADD ? b.gy() : extreme_gradient(b.x(0), b.y(), b.gy(), first, last));
}

Tensor IndexOfExtreme::forward(Forward &f) const {
  const Tensor first = ops::first_index_of(f.x(0), ops::reduce(op, f.x(0), dim), dim);
  return ops::with_index_bound(ops::cast(first, Type::U32), f.x(0).shape()[dim]);
}

Tensor CumulativeSum::forward(Forward &f) const { return running_sums(f.x(0), dim); }

void CumulativeSum::backward(Backward &b) const {
  b.gx(0).add(ops::flip(running_sums(ops::flip(b.gy(), dim), dim), dim));
}

Tensor ScatterMax::forward(Forward &f) const {
  constexpr float INFINITE = std::numeric_limits<float>::infinity();
  const Shape shape = ops::broadcast_shape(f.x(0).shape(), f.x(1).shape());
  const Tensor x = ops::expand(f.x(0), shape), codes = ops::checked_index_codes(f.name, f.x(1), size);
  const Tensor lowest = ops::constant(f.device(), shape.resize_dim(dim, size), -INFINITE);
  Tensor largest = ops::scatter_max(lowest, x, codes, dim);

  // The first element that attains a maximum has the largest negated position.
  const Tensor attains = ops::map(Op::ATTAINS, x, ops::gather(largest, codes, dim));
  const Tensor candidates = ops::select(attains, -ops::positions(f.device(), shape, dim), -INFINITE);
  const Tensor winners = -ops::scatter_max(lowest, candidates, codes, dim);
  f.save(winners);
  if (!ops::is_tracing()) return largest;
  return ops::select(ops::is_below(winners, shape[dim]), ops::gather(x, winners, dim), -INFINITE);
}

void ScatterMax::backward(Backward &b) const { gather_backward(b, b.gy(), b.saved[0], dim); }

}  // namespace primitiv::autodiff
