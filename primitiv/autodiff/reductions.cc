#include "primitiv/autodiff/reductions.h"

#include <limits>

#include "primitiv/base/rounding.h"
#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/checks.h"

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
    sums.push_back(sum = sum.valid() ? sum + next : next);
  }
  return ops::reshape(ops::slice(ops::reshape(ops::concat(sums, 1), padded.shape()), 1, 0, length), shape);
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

}  // namespace primitiv::autodiff
