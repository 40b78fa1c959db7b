// The primitives that become fused loops: maps, reductions, indexing and assembly.
#include <functional>
#include <limits>

#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::ops {
namespace {

using detail::Recording;
using detail::TensorInternals;
using Kind = plan::Instruction::Kind;

std::optional<float> known(const Argument &argument) {
  if (argument.tensor == nullptr) return argument.number;
  const detail::Value &value = *TensorInternals::value(*argument.tensor);
  return value.state == detail::Value::State::CONSTANT ? std::optional(value.constant) : std::nullopt;
}

/// Arithmetic on constants, such as the first steps of most backward passes, is done on the spot.
std::optional<float> fold(Op op, std::span<const Argument> arguments) {
  const std::optional<float> a = known(arguments.front()), b = known(arguments.back());
  if (!a || !b) return std::nullopt;
  switch (op) {
    case Op::NEGATE: return -*a;
    case Op::ADD: return *a + *b;
    case Op::SUBTRACT: return *a - *b;
    case Op::MULTIPLY: return *a * *b;
    case Op::DIVIDE: return *a / *b;
    default: return std::nullopt;
  }
}

Tensor trace_map(const Tensor &y, Op op, std::span<const Argument> arguments) {
  std::vector<Tensor> xs;
  for (const Argument &x : arguments)
    xs.push_back(x.tensor != nullptr ? *x.tensor : constant(y.device(), {}, x.number));
  return note_call(traced::Map{op}, std::move(xs), y);
}

Tensor map_in_order(Op op, std::span<const Argument> arguments, Device &device, const Shape &shape) {
  if (const std::optional<float> k = fold(op, arguments)) return constant(device, shape, *k);
  Recording recording(device, Kind::MAP, shape);
  recording.instruction.op = op;
  for (const Argument &x : arguments) x.tensor != nullptr ? recording.read(*x.tensor) : recording.read(x.number);
  return is_tracing() ? trace_map(recording.result(), op, arguments) : recording.result();
}

/// The result is channels-last if an operand with all its dims is.
Tensor map_in_layout(Op op, std::span<const Argument> arguments, Device &device, const Shape &shape) {
  const auto leads = [&](const Argument &x) {
    return x.tensor != nullptr && is_channels_last(*x.tensor) && TensorInternals::shape(*x.tensor).has_same_dims(shape);
  };
  if (std::ranges::none_of(arguments, leads)) return map_in_order(op, arguments, device, shape);
  std::array<Tensor, 3> views;
  std::vector<Argument> turned(arguments.begin(), arguments.end());
  Shape over;
  for (std::size_t i = 0; i < turned.size(); ++i) {
    if (turned[i].tensor == nullptr) continue;
    turned[i] = views[i] = channels_to_dim0(*turned[i].tensor);
    over = broadcast_shape(over, views[i].shape());
  }
  return channels_to_dim2(map_in_order(op, turned, device, over));
}

Tensor record_map(Op op, std::span<const Argument> arguments) {
  const Argument *first = arguments.data();
  while (first->tensor == nullptr) ++first;
  const Shape *shape = &TensorInternals::shape(*first->tensor);
  std::optional<Shape> wider;
  for (const Argument &x : arguments.subspan(first + 1 - arguments.data())) {
    if (x.tensor != nullptr && TensorInternals::shape(*x.tensor) != *shape)
      shape = &wider.emplace(broadcast_shape(*shape, TensorInternals::shape(*x.tensor)));
  }
  Device &device = first->tensor->device();
  return shape->is_matrix() ? map_in_order(op, arguments, device, *shape)
                            : map_in_layout(op, arguments, device, *shape);
}

/// The tensors side by side along `axis`, if they already lie so and fill a dense array.
std::optional<Tensor> as_one_view(std::span<const Tensor> xs, u32 axis) {
  const Tensor &first = xs[0];
  if (TensorInternals::value(xs.back()) != TensorInternals::value(first)) return std::nullopt;
  const Shape across = resized(TensorInternals::shape(first), axis, 1);
  const Strides &strides = TensorInternals::strides(first);
  u32 length = 0;
  for (const Tensor &x : xs) {
    if (TensorInternals::value(x) != TensorInternals::value(first) || TensorInternals::strides(x) != strides ||
        strides[axis] == 0 || TensorInternals::offset(x) != TensorInternals::offset(first) + length * strides[axis] ||
        resized(x.shape(), axis, 1) != across) {
      return std::nullopt;
    }
    length += extent(x.shape(), axis);
  }
  Tensor whole = TensorInternals::make(first.device(), TensorInternals::value(first), resized(across, axis, length),
                                       strides, TensorInternals::offset(first));
  return TensorInternals::view(whole).is_contiguous() ? std::optional(std::move(whole)) : std::nullopt;
}

/// Where `channels_to_dim0` puts an axis.
u32 channels_last_axis(u32 axis) { return axis < 3 ? (axis + 1) % 3 : axis; }

plan::Rows rows_along(const Shape &shape, u32 first, u32 last) {
  plan::Rows rows{1, 1, 1, 1};
  for (u32 axis = 0; axis <= BATCH; ++axis) {
    (axis < first ? rows.inner : axis <= last ? rows.length : rows.outer) *= extent(shape, axis);
  }
  return rows;
}

/// `tensor_of` gives the tensor of a piece.
template <typename Part, typename TensorOf>
Type common_type(std::span<const Part> pieces, TensorOf tensor_of) {
  const auto varying = std::ranges::find_if(
      pieces, [](const Tensor &x) { return !known(x); }, tensor_of);
  const Type type = type_of(std::invoke(tensor_of, varying != pieces.end() ? *varying : pieces[0]));
  const auto fits = [&](const Tensor &x) {
    const std::optional<float> k = known(x);
    return type_of(x) == type || (k && is_narrow(type) && rounded(type, *k) == *k);
  };
  return type == Type::F32 || std::ranges::all_of(pieces, fits, tensor_of) ? type : Type::F32;
}

Tensor scatter(Op op, const Tensor &base, const Tensor &x, const Tensor &index, u32 axis) {
  const Shape &shape = TensorInternals::shape(base);
  const Shape over = resized(shape, axis, extent(x.shape(), axis));
  Strides strides = dense_strides(shape);
  Recording recording(base.device(), Kind::SCATTER, shape);
  recording.instruction.op = op;
  recording.instruction.type = op == Op::COPY ? type_of(base) : Type::F32;
  recording.instruction.rows = rows_along(over, axis, axis);
  recording.instruction.indexing = {std::exchange(strides[axis], 0), std::min(extent(shape, axis), plan::INDEX_LIMIT)};
  recording.instruction.targets = {TensorInternals::view(over, strides, 0)};
  recording.read(base, TensorInternals::view(base));
  recording.read(x, TensorInternals::view(x, over));
  recording.read(index, TensorInternals::view(index, over));
  if (!is_tracing()) return recording.result();
  return note_call(traced::Scatter{op, axis}, {base, x, index}, recording.result());
}

}  // namespace

Tensor map(Op op, const Tensor &a) { return record_map(op, std::array{Argument(a)}); }

Tensor map(Op op, Argument a, Argument b) { return record_map(op, std::array{a, b}); }

Tensor map(Op op, Argument a, Argument b, Argument c) { return record_map(op, std::array{a, b, c}); }

Tensor uniform(Device &device, const Shape &shape, const Draw &draw) {
  Recording recording(device, Kind::RANDOM, shape);
  recording.set_arguments(draw);
  return recording.result();
}

Tensor reduce(Op op, const Tensor &x, u32 first, u32 last) {
  // The reduced axes must stay neighbours.
  if (is_channels_last(x) && (first == 0 || last < 2 || last == first || first > 2)) {
    const bool takes_all = first == 0 && last >= 2;
    const Tensor view = channels_to_dim0(x);
    return channels_to_dim2(takes_all ? reduce(op, view, first, last)
                                      : reduce(op, view, channels_last_axis(first), channels_last_axis(last)));
  }
  Shape shape = x.shape();
  const plan::Rows rows = rows_along(shape, first, last);
  if (rows.length == 1) return x;
  for (u32 axis = first; axis <= std::min(last, BATCH); ++axis) shape = resized(shape, axis, 1);
  Recording recording(x.device(), Kind::REDUCE, shape);
  recording.instruction.op = op;
  recording.instruction.rows = rows;
  recording.read(x, TensorInternals::view(x));
  if (!is_tracing()) return recording.result();
  return note_call(traced::Reduce{op, first, last}, {x}, recording.result());
}

Tensor sum_to(const Tensor &x, const Shape &shape) {
  Tensor total = x;
  if (TensorInternals::shape(x) == shape) return total;
  for (u32 first = 0; first <= BATCH; ++first) {
    if (extent(shape, first) > 1 || extent(TensorInternals::shape(x), first) == 1) continue;
    u32 last = first;
    while (last < BATCH && extent(shape, last + 1) == 1) ++last;
    total = reduce(Op::ADD, total, first, last);
    first = last;
  }
  return total;
}

Tensor first_index_of(const Tensor &x, const Tensor &extreme, u32 axis) {
  const Tensor own = positions(x.device(), x.shape(), axis);
  return reduce(Op::MIN, select(map(Op::ATTAINS, x, extreme), own, std::numeric_limits<float>::infinity()), axis);
}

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

Tensor put(const Tensor &base, const Tensor &x, const Tensor &index, u32 axis) {
  return scatter(Op::COPY, base, cast(x, type_of(base)), index, axis);
}

Tensor assemble(const Shape &shape, std::span<const Piece> pieces) {
  Recording recording(pieces[0].x.device(), Kind::ASSEMBLE, shape);
  recording.instruction.type = common_type(pieces, &Piece::x);
  recording.instruction.targets.reserve(pieces.size());
  for (const Piece &piece : pieces) {
    recording.read(piece.x, TensorInternals::view(piece.x));
    recording.instruction.targets.push_back(
        TensorInternals::view(TensorInternals::shape(piece.x), piece.strides, piece.offset));
  }
  if (!is_tracing()) return recording.result();
  std::vector<Tensor> xs(pieces.size());
  std::ranges::transform(pieces, xs.begin(), &Piece::x);
  return note_call(traced::Assemble{{pieces.begin(), pieces.end()}}, std::move(xs), recording.result());
}

Tensor concat(std::span<const Tensor> xs, u32 axis) {
  if (xs.size() == 1) return xs[0];
  if (std::optional<Tensor> whole = as_one_view(xs, axis)) return *std::move(whole);
  if (is_channels_last(xs[0])) {
    std::vector<Tensor> views(xs.size());
    std::ranges::transform(xs, views.begin(), channels_to_dim0);
    return channels_to_dim2(concat(views, channels_last_axis(axis)));
  }
  Shape widest = xs[0].shape();
  u32 length = 0;
  for (const Tensor &x : xs) {
    const Shape &own = TensorInternals::shape(x);
    if (own != widest) widest = broadcast_shape(resized(widest, axis, extent(own, axis)), own);
    length += extent(own, axis);
  }
  const Shape shape = resized(widest, axis, length);
  const Strides strides = dense_strides(shape);
  Recording recording(xs[0].device(), Kind::ASSEMBLE, shape);
  recording.instruction.type = common_type(xs, std::identity());
  recording.instruction.targets.reserve(xs.size());
  u32 start = 0;
  Shape part = widest;
  for (const Tensor &x : xs) {
    if (extent(part, axis) != extent(TensorInternals::shape(x), axis))
      part = resized(part, axis, extent(TensorInternals::shape(x), axis));
    recording.read(x, TensorInternals::view(x, part));
    recording.instruction.targets.push_back(TensorInternals::view(part, strides, start * strides[axis]));
    start += extent(part, axis);
  }
  if (!is_tracing()) return recording.result();
  return note_call(traced::Concat{axis}, {xs.begin(), xs.end()}, recording.result());
}

Tensor pad(const Tensor &x, u32 axis, u32 before, u32 after, float k) {
  std::vector<Tensor> parts;
  if (before > 0) parts.push_back(constant(x.device(), resized(x.shape(), axis, before), k));
  parts.push_back(x);
  if (after > 0) parts.push_back(constant(x.device(), resized(x.shape(), axis, after), k));
  return concat(parts, axis);
}

}  // namespace primitiv::ops
