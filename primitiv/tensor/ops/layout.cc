// Finds a tensor's layout from its strides, and makes views and copies in a given layout.
#include "primitiv/tensor/ops/layout.h"

#include <cstdlib>

#include "primitiv/tensor/internals.h"

namespace primitiv::ops {

using detail::TensorInternals;

// A dim of size 1 or a repeated one has no stride, and stays behind the dim before it.
Layout::Layout(const Tensor &x) {
  if (TensorInternals::is_known_whole(x) || !TensorInternals::has_storage(x)) return;
  const u32 depth = TensorInternals::shape(x).depth();
  std::int64_t first = 0, previous = 0;
  u32 fastest = 0, end = depth;
  for (u32 dim = 0; dim < end; ++dim) {
    const std::int64_t stride = std::abs(std::int64_t{static_cast<i32>(TensorInternals::strides(x)[dim])});
    if (stride == 0) continue;
    if (first == 0) first = stride;
    if (stride < previous) {
      if (fastest != 0 || stride >= first) return;
      fastest = dim;
    } else if (fastest != 0 && stride >= first) {
      end = dim;
    }
    previous = stride;
  }
  if (fastest == 0) return;
  fastest_ = fastest;
  end_ = end;
}

Tensor Layout::rotate(const Tensor &x, u32 first) const {
  if (is_natural()) return x;
  std::array<u32, BATCH> order{};
  for (u32 dim = 0; dim < end_; ++dim) order[dim] = (first + dim) % end_;
  return permute(x, std::span(order).first(end_));
}

Shape Layout::apply(const Shape &shape) const {
  std::vector<u32> dims(BATCH);
  for (u32 dim = 0; dim < BATCH; ++dim) dims[place_of(dim)] = shape[dim];
  return Shape(dims, shape.batch());
}

void LayoutChoice::add(const Tensor &operand) {
  const Layout layout(operand);
  if (rotated_.is_natural()) rotated_ = layout;
  const Strides &strides = TensorInternals::strides(operand);
  has_natural_matrix_ |= layout.is_natural() && operand.shape().is_matrix() && strides[0] != 0 && strides[1] != 0;
}

bool is_channels_last(const Tensor &x) {
  const Strides &strides = TensorInternals::strides(x);
  return strides[2] == 1 && (strides[0] | strides[1]) != 0 && TensorInternals::shape(x).depth() == 3;
}

bool is_transposed(const Tensor &x) {
  return TensorInternals::strides(x)[0] > 1 && TensorInternals::strides(x)[1] == 1;
}

Tensor channels_to_dim0(const Tensor &x) { return swap_axes(swap_axes(x, 1, 2), 0, 1); }

Tensor channels_to_dim2(const Tensor &x) { return swap_axes(swap_axes(x, 0, 1), 1, 2); }

Tensor ImageOrder::reshape(const Tensor &x, const Shape &shape) const {
  return ops::reshape(is_channels_last ? channels_to_dim0(x) : x, shape);
}

Tensor ImageOrder::restore(const Tensor &x, const Shape &images) const {
  if (!is_channels_last) return ops::reshape(x, images);
  return channels_to_dim2(ops::reshape(x, Shape({images[2], images[0], images[1]}, images.batch())));
}

Tensor compact(const Tensor &x) {
  const Layout layout(x);
  return layout.restore(dense(layout.apply(x)));
}

// The planner makes equal assemblies and gathers once.
Tensor in_vectors(const Tensor &x) {
  const Shape &shape = TensorInternals::shape(x);
  const u32 vector = per_vector(type_of(x));
  // A GPU's memory has sectors of two vectors, which longer runs had better fill.
  const u32 unit = shape[0] > 4 * vector && shape[0] % vector != 0 ? 2 * vector : vector;
  const u32 extra = (unit - shape[0] % unit) % unit;
  const plan::View view = TensorInternals::view(x);
  if (extra == 0 && TensorInternals::has_storage(x) && view.is_contiguous() && view.offset % vector == 0) return x;
  if (extra > 0) return gather(x, positions(x.device(), {shape[0] + extra}, 0), 0);
  const Piece whole{x, dense_strides(shape), 0};
  return assemble(shape, {&whole, 1});
}

}  // namespace primitiv::ops
