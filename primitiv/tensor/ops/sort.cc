// Sorting: an instruction, or for backends without it a bitonic network of maps.
#include <bit>
#include <limits>

#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/fused_kernels.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;

struct Entries {
  Tensor values, indices;

  template <typename Change>
  Entries with(const Change &change) const {
    return {change(values), change(indices)};
  }
};

/// NaN is the largest.
Tensor is_less(const Tensor &a, const Tensor &b) {
  return select(map(Op::EQUAL, b, b), map(Op::LESS, a, b), map(Op::EQUAL, a, a));
}

/// Orders each entry of a block's first `half` with the one in its place in the second, or in the `mirrored` place.
Entries exchange(const Entries &all, u32 half, bool mirrored, bool descending) {
  const Shape blocks{half, 2, all.values.shape().size() / half / 2};
  const auto turned = [&](const Tensor &x) { return mirrored ? flip(x, 0) : x; };
  const Entries a = all.with([&](const Tensor &x) { return slice(reshape(x, blocks), 1, 0, 1); });
  const Entries b = all.with([&](const Tensor &x) { return turned(slice(reshape(x, blocks), 1, 1, 2)); });
  const Tensor rises = is_less(a.values, b.values), falls = is_less(b.values, a.values);
  const Tensor stays = select(add(rises, falls), descending ? falls : rises, map(Op::LESS, a.indices, b.indices));
  const auto ordered = [&](const Tensor &x, const Tensor &y) {
    return concat(std::array{select(stays, x, y), turned(select(stays, y, x))}, 1);
  };
  return {ordered(a.values, b.values), ordered(a.indices, b.indices)};
}

Tensor order_by_network(const Tensor &rows, const plan::Sorting &sorting) {
  using Limits = std::numeric_limits<float>;
  const u32 length = std::bit_ceil(sorting.length);
  const Tensor padded =
      pad(rows, 0, 0, length - sorting.length, sorting.descending ? -Limits::infinity() : Limits::quiet_NaN());
  Entries all{padded, dense(positions(rows.device(), padded.shape(), 0))};
  for (u32 sorted = 1; sorted < length; sorted *= 2) {
    for (u32 half = sorted; half > 0; half /= 2) all = exchange(all, half, half == sorted, sorting.descending);
  }
  return slice(reshape(all.indices, padded.shape()), 0, 0, sorting.kept);
}

}  // namespace

Tensor order(const Tensor &x, u32 axis, u32 kept, bool descending) {
  const Tensor unsorted = positions(x.device(), x.shape(), axis);
  if (extent(x.shape(), axis) == 1) return unsorted;
  const Tensor turned = swap_axes(x, 0, axis);
  const plan::Sorting sorting{turned.shape()[0], x.shape().size() / turned.shape()[0], kept, descending};
  const Tensor rows = dense(cast(reshape(turned, {sorting.length, sorting.rows}), Type::F32));
  const Shape shape = turned.shape().resize_dim(0, kept);
  if (!has_fused_kernel(x.device(), sorting))
    return swap_axes(reshape(order_by_network(rows, sorting), shape), 0, axis);
  detail::Recording recording(x.device(), plan::Instruction::Kind::SORT, shape);
  recording.instruction.sorting = sorting;
  recording.read(rows, TensorInternals::view(rows));
  return swap_axes(recording.result(), 0, axis);
}

}  // namespace primitiv::ops
