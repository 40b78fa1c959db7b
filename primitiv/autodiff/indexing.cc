#include "primitiv/autodiff/indexing.h"

#include <limits>

#include "primitiv/tensor/ops/checks.h"

namespace primitiv::autodiff {
namespace {

using ops::resized;

/// Adds the terms of all samples to a table without a batch in one scatter. The samples are lined up along `dim` for
/// that.
void add_for_all_samples(GradientAccumulator &gx, const Tensor &gy, const Tensor &codes, u32 dim) {
  const Shape table = gx.shape(), given = gy.shape();
  if (given[dim] == 1) return gx.add_at(ops::swap_axes(gy, dim, BATCH), ops::swap_axes(codes, dim, BATCH), dim);
  const u32 inner = table.lower_volume(dim), outer = table.size() / inner / table[dim];
  const auto lined_up = [&](const Tensor &x) {
    const Tensor blocks = ops::reshape(ops::expand(x, given), Shape({inner, given[dim], outer}, given.batch()));
    return ops::reshape(ops::swap_axes(blocks, 2, BATCH), Shape({inner, given[dim] * given.batch()}, outer));
  };
  // A gather of a small part waits for the others from the same table, so that they share one gradient of its size.
  constexpr u32 SMALL_PART = 64;
  if (gx.may_be_sparse() || given.size() <= table.size() / SMALL_PART) {
    const Shape terms = table.resize_dim(dim, given[dim] * given.batch()), list = resized({}, dim, terms[dim]);
    const bool reads_whole_slices = codes.shape().size() == list.size() && codes.shape().volume() == codes.shape()[dim];
    const Tensor indices = reads_whole_slices ? ops::reshape(codes, list) : ops::reshape(lined_up(codes), terms);
    return gx.add_at(ops::reshape(lined_up(gy), terms), indices, dim);
  }
  const Tensor zeros = ops::constant(gy.device(), Shape({inner, table[dim]}, outer), 0);
  gx.add(ops::reshape(ops::scatter_add(zeros, lined_up(gy), lined_up(codes), 1), table));
}

}  // namespace

void gather_backward(Backward &b, const Tensor &gy, const Tensor &codes, u32 axis) {
  if (!b.wants(0)) return;
  GradientAccumulator &gx = b.gx(0);
  // The shapes across the axis differ where the table was broadcast against the indices.
  const Shape of_table = resized(gx.shape(), axis, 1), of_result = resized(gy.shape(), axis, 1);
  if (of_table == of_result) return gx.add_at(gy, codes, axis);
  if (of_table.has_same_dims(of_result)) return add_for_all_samples(gx, gy, codes, axis);
  const Tensor zeros = ops::constant(gy.device(), resized(of_result, axis, ops::extent(gx.shape(), axis)), 0);
  gx.add(ops::scatter_add(zeros, gy, codes, axis));
}

void scatter_backward(Backward &b, Op op, u32 axis) {
  const Tensor &codes = b.x(2);
  if (b.wants(0) && op == Op::ADD) b.gx(0).add(b.gy());
  if (b.wants(0) && op == Op::COPY) {
    const Shape written = resized(b.gy().shape(), axis, ops::extent(b.x(1).shape(), axis));
    b.gx(0).add(ops::put(b.gy(), ops::constant(codes.device(), written, 0), codes, axis));
  }
  if (b.wants(1)) b.gx(1).add(ops::gather(b.gy(), codes, axis));
}

Tensor Pick::forward(Forward &f) const {
  const Tensor codes = ids.codes(f.device(), f.ids);
  f.save(codes);
  return ops::gather(f.x(0), codes, dim);
}

void Pick::backward(Backward &b) const { gather_backward(b, b.gy(), b.saved[0], dim); }

Tensor Lookup::forward(Forward &f) const {
  const Tensor codes = ops::indices(f.device(), resized({}, axis, static_cast<u32>(ids.size())), ids);
  f.save(codes);
  return ops::reshape(ops::gather(f.x(0), codes, axis), shape);
}

void Lookup::backward(Backward &b) const {
  const Tensor gy = ops::reshape(b.gy(), resized(b.gx(0).shape(), axis, static_cast<u32>(ids.size())));
  gather_backward(b, gy, b.saved[0], axis);
}

// A bad index is reported once. Whoever reads on after that must not find a plausible value.
Tensor Gather::forward(Forward &f) const {
  const Tensor &table = f.x(0);
  const u32 size = table.shape()[dim];
  const Tensor codes = ops::checked_index_codes(f.name, f.x(1), size);
  const bool reads_ids = f.type == Type::U32;
  const float absent = reads_ids ? std::numeric_limits<float>::infinity() : std::numeric_limits<float>::quiet_NaN();
  const Tensor y = ops::cast(ops::select(ops::is_below(codes, size), ops::gather(table, codes, dim), absent), f.type);
  return reads_ids ? ops::with_index_bound(y, ops::index_bound(table)) : y;
}

void Gather::backward(Backward &b) const { gather_backward(b, b.gy(), ops::index_codes(b.x(1)), dim); }

Tensor ScatterAdd::forward(Forward &f) const {
  const Shape shape = ops::broadcast_shape(f.x(0).shape(), f.x(1).shape()).resize_dim(dim, size);
  const Tensor codes = ops::checked_index_codes(f.name, f.x(1), size);
  return ops::scatter_add(ops::constant(f.device(), shape, 0), f.x(0), codes, dim);
}

void ScatterAdd::backward(Backward &b) const {
  const Tensor unused, codes = ops::index_codes(b.x(1));
  const std::array arguments{&unused, &unused, &codes};
  const std::array<GradientAccumulator *, 3> gradients{nullptr, b.gradients[0], nullptr};
  Backward into_zeros{arguments, b.results, b.result_gradients, {}, gradients};
  scatter_backward(into_zeros, Op::ADD, dim);
}

Tensor OneHot::forward(Forward &f) const {
  return ops::one_hot(f.x(0).shape().resize_dim(dim, size), ops::checked_index_codes(f.name, f.x(0), size), dim);
}

Tensor ArgSort::forward(Forward &f) const {
  const Tensor codes = ops::order(f.x(0), dim, kept, descending);
  const Tensor indices = f.type == Type::F32 ? ops::map(Op::FROM_INDEX, codes) : ops::cast(codes, f.type);
  return ops::with_index_bound(indices, f.x(0).shape()[dim]);
}

}  // namespace primitiv::autodiff
