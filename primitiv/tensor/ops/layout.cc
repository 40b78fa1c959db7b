// The order in which a tensor's elements lie in memory. It never shows in a function's result.
#include "primitiv/tensor/internals.h"

namespace primitiv::ops {

using detail::TensorInternals;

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
  return is_channels_last(x) ? channels_to_dim2(dense(channels_to_dim0(x))) : dense(x);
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
