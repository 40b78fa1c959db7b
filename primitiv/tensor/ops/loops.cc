// The primitives that become fused loops: maps, reductions and assembly. indexing.cc has the others.
#include <functional>
#include <limits>

#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/layout.h"
#include "primitiv/tensor/ops/rows.h"
#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::ops {
namespace {

using detail::Recording;
using detail::TensorInternals;
using Kind = plan::Instruction::Kind;

/// From this size on, a map takes longer than the launch of a small kernel.
constexpr u32 LARGE_MAP = 1 << 20;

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

/// Calls `compute(arguments, shape)` with a view of each tensor in its place, and the shape that those broadcast to.
template <typename View, typename Compute>
Tensor with_views(std::span<const Argument> arguments, const View &view_of, const Compute &compute) {
  std::array<Tensor, 3> views;
  std::vector<Argument> viewed(arguments.begin(), arguments.end());
  Shape shape;
  for (std::size_t i = 0; i < viewed.size(); ++i) {
    if (viewed[i].tensor == nullptr) continue;
    viewed[i] = views[i] = view_of(*viewed[i].tensor);
    shape = broadcast_shape(shape, views[i].shape());
  }
  return compute(viewed, shape);
}

/// Only operands with all the result's dims have a say in its layout.
Tensor map_in_layout(Op op, std::span<const Argument> arguments, Device &device, const Shape &shape) {
  LayoutChoice choice;
  for (const Argument &x : arguments) {
    if (x.tensor != nullptr && TensorInternals::shape(*x.tensor).has_same_dims(shape)) choice.add(*x.tensor);
  }
  const Layout layout = choice.result();
  if (layout.is_natural()) return map_in_order(op, arguments, device, shape);
  return layout.restore(with_views(
      arguments, [&](const Tensor &x) { return layout.apply(x); },
      [&](std::span<const Argument> views, const Shape &over) { return map_in_order(op, views, device, over); }));
}

/// The shape without the axes along which every operand repeats its elements.
Shape distinct_part(const Shape &shape, std::span<const Argument> arguments) {
  Strides varies{};
  for (const Argument &x : arguments) {
    if (known(x)) continue;
    if (!TensorInternals::has_storage(*x.tensor)) return shape;
    std::ranges::transform(varies, TensorInternals::strides(*x.tensor), varies.begin(), std::bit_or());
  }
  Shape distinct = shape;
  for (u32 axis = 0; axis <= BATCH; ++axis) {
    if (varies[axis] == 0 && extent(shape, axis) > 1) distinct = resized(distinct, axis, 1);
  }
  return distinct;
}

/// A large map of repeated elements, such as the gradient of a mean, is computed once for each and stays a view. That
/// leaves its layout to be chosen by the maps that read it.
Tensor map_of_views(Op op, std::span<const Argument> arguments, Device &device, const Shape &shape) {
  const Shape distinct = shape.size() >= LARGE_MAP ? distinct_part(shape, arguments) : shape;
  if (distinct == shape) return map_in_layout(op, arguments, device, shape);
  const auto without_repeats = [&](Tensor x) {
    for (u32 axis = 0; axis <= BATCH; ++axis) {
      if (extent(x.shape(), axis) > extent(distinct, axis)) x = slice(x, axis, 0, 1);
    }
    return x;
  };
  const auto compute = [&](std::span<const Argument> views, const Shape &over) {
    return map_in_layout(op, views, device, over);
  };
  return expand(with_views(arguments, without_repeats, compute), shape);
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
  const auto is_plain = [](const Argument &x) {
    return x.tensor == nullptr || TensorInternals::is_known_whole(*x.tensor);
  };
  if (shape->depth() <= 1 || std::ranges::all_of(arguments, is_plain) || !detail::context.follows_layouts) {
    return map_in_order(op, arguments, device, *shape);
  }
  return map_of_views(op, arguments, device, *shape);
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

Tensor reduce_in_order(Op op, const Tensor &x, u32 first, u32 last) {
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

/// Reduces the axes for which `is_reduced` holds. Each run of them that are neighbours in memory is one instruction.
template <typename IsReduced>
Tensor reduce_axes(Op op, const Tensor &x, const Layout &layout, const IsReduced &is_reduced) {
  std::array<bool, BATCH + 2> is_in_run{};
  for (u32 axis = 0; axis <= BATCH; ++axis) {
    is_in_run[layout.place_of(axis)] = is_reduced(axis) || extent(TensorInternals::shape(x), axis) == 1;
  }
  Tensor result = layout.apply(x);
  for (u32 first = 0, end = 0; first <= BATCH; first = end + 1) {
    for (end = first; is_in_run[end];) ++end;
    if (end > first) result = reduce_in_order(op, result, first, end - 1);
  }
  return layout.restore(result);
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

Tensor concat_in_order(std::span<const Tensor> xs, u32 axis) {
  if (std::optional<Tensor> whole = as_one_view(xs, axis)) return *std::move(whole);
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
  const Layout layout(x);
  if (layout.is_natural()) return reduce_in_order(op, x, first, last);
  return reduce_axes(op, x, layout, [&](u32 axis) { return axis >= first && axis <= last; });
}

Tensor sum_to(const Tensor &x, const Shape &shape) {
  if (TensorInternals::shape(x) == shape) return x;
  return reduce_axes(Op::ADD, x, Layout(x), [&](u32 axis) { return extent(shape, axis) == 1; });
}

Tensor first_index_of(const Tensor &x, const Tensor &extreme, u32 axis) {
  const Tensor own = positions(x.device(), x.shape(), axis);
  return reduce(Op::MIN, select(map(Op::ATTAINS, x, extreme), own, std::numeric_limits<float>::infinity()), axis);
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
  if (TensorInternals::shape(xs[0]).depth() <= 1) return concat_in_order(xs, axis);
  LayoutChoice choice;
  for (const Tensor &x : xs) choice.add(x);
  const Layout layout = choice.result();
  if (layout.is_natural()) return concat_in_order(xs, axis);
  std::vector<Tensor> views(xs.size());
  std::ranges::transform(xs, views.begin(), [&](const Tensor &x) { return layout.apply(x); });
  return layout.restore(concat_in_order(views, layout.place_of(axis)));
}

Tensor pad(const Tensor &x, u32 axis, u32 before, u32 after, float k) {
  std::vector<Tensor> parts;
  if (before > 0) parts.push_back(constant(x.device(), resized(x.shape(), axis, before), k));
  parts.push_back(x);
  if (after > 0) parts.push_back(constant(x.device(), resized(x.shape(), axis, after), k));
  return concat(parts, axis);
}

}  // namespace primitiv::ops
