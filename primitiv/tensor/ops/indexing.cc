// The primitives that read or write at indices.
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/rows.h"
#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::ops {
namespace {

using detail::Recording;
using detail::TensorInternals;
using Kind = plan::Instruction::Kind;

/// Sorting pays for a scatter of at least so many numbers, in slices of at least so many, of which at least so many
/// meet at an index on average.
constexpr u32 SORTED_SIZE = 1 << 22, SORTED_SLICE = 16, SORTED_COLLISIONS = 2;

/// The order that brings equal indices together, if the same stored indices have served a large scatter before, as the
/// edges of a graph do. They are then sorted once, and keep the result. Otherwise the result is invalid.
Tensor order_of_recurring(const Tensor &index, const plan::Rows &rows, u32 axis, u32 bound) {
  const bool is_large = rows.inner * rows.length * rows.outer >= SORTED_SIZE && rows.inner >= SORTED_SLICE;
  if (!is_large || rows.length / SORTED_COLLISIONS < bound || is_tracing()) return {};
  detail::Value &value = *TensorInternals::value(index);
  const bool is_list = value.size == rows.length && extent(index.shape(), axis) == rows.length &&
                       TensorInternals::view(index).is_identity(value.size);
  detail::Runtime &runtime = *TensorInternals::runtime(index.device());
  if (!is_list || value.state != detail::Value::State::STORED || runtime.modes().deterministic ||
      !runtime.backend().wants_sorted_scatters() || !value.has_been_scattered.exchange(true)) {
    return {};
  }
  if (plan::ValuePtr known = runtime.order_of(value)) {
    return TensorInternals::whole(index.device(), std::move(known), index.shape());
  }
  Tensor sorted = order(index, axis, rows.length, false);
  runtime.keep_order(value, TensorInternals::value(sorted));
  return sorted;
}

Tensor scatter(Op op, const Tensor &base, const Tensor &x, const Tensor &index, u32 axis) {
  const Shape &shape = TensorInternals::shape(base);
  const Shape over = resized(shape, axis, extent(x.shape(), axis));
  const plan::Rows rows = rows_along(over, axis, axis);
  const u32 bound = std::min(extent(shape, axis), plan::INDEX_LIMIT);
  const Tensor sorted = op == Op::ADD ? order_of_recurring(index, rows, axis, bound) : Tensor();
  Strides strides = dense_strides(shape);
  Recording recording(base.device(), Kind::SCATTER, shape);
  recording.instruction.op = op;
  recording.instruction.type = op == Op::COPY ? type_of(base) : Type::F32;
  recording.instruction.rows = rows;
  recording.instruction.indexing = {std::exchange(strides[axis], 0), bound};
  recording.instruction.targets = {TensorInternals::view(over, strides, 0)};
  recording.read(base, TensorInternals::view(base));
  recording.read(x, TensorInternals::view(x, over));
  recording.read(index, TensorInternals::view(index, over));
  if (sorted.valid()) recording.read(sorted, TensorInternals::view(sorted, over));
  if (!is_tracing()) return recording.result();
  return note_call(traced::Scatter{op, axis}, {base, x, index}, recording.result());
}

}  // namespace

Tensor one_hot(const Shape &shape, const Tensor &index, u32 axis) {
  return map(Op::EQUAL, positions(index.device(), shape, axis), index);
}

Tensor is_below(const Tensor &index, u32 limit) {
  return map(Op::LESS, index, plan::encode_index(std::min(limit, plan::INDEX_LIMIT)));
}

Tensor gather(const Tensor &x, const Tensor &index, u32 axis) {
  const Shape shape = broadcast_shape(resized(x.shape(), axis, 1), index.shape());
  const Tensor table = TensorInternals::has_storage(x) ? x : dense(x);
  Strides strides = TensorInternals::strides(table);
  Recording recording(x.device(), Kind::GATHER, shape);
  recording.instruction.type = type_of(x);
  recording.instruction.indexing = {std::exchange(strides[axis], 0),
                                    std::min(extent(x.shape(), axis), plan::INDEX_LIMIT)};
  recording.read(table, TensorInternals::view(shape, strides, TensorInternals::offset(table)));
  recording.read(index, TensorInternals::view(index, shape));
  if (!is_tracing()) return recording.result();
  return note_call(traced::Gather{axis}, {x, index}, recording.result());
}

Tensor scatter_add(const Tensor &base, const Tensor &x, const Tensor &index, u32 axis) {
  return scatter(Op::ADD, base, x, index, axis);
}

Tensor scatter_max(const Tensor &base, const Tensor &x, const Tensor &index, u32 axis) {
  const detail::ScopedSetting has_no_derivative(detail::context.trace, nullptr);
  return scatter(Op::MAX, base, x, index, axis);
}

Tensor put(const Tensor &base, const Tensor &x, const Tensor &index, u32 axis) {
  return scatter(Op::COPY, base, cast(x, type_of(base)), index, axis);
}

}  // namespace primitiv::ops
