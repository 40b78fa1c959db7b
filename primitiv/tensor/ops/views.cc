// The primitives that record no work of their own: shapes, sources and views.
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;
using detail::Value;

Tensor restride(const Tensor &x, const Shape &shape, const Strides &strides, u32 offset) {
  Tensor view = TensorInternals::make(x.device(), TensorInternals::value(x), shape, strides, offset);
  TensorInternals::set_weak(view, TensorInternals::is_weak(x));
  return view;
}

void check_indexable(std::uint64_t size) {
  PRIMITIV_REQUIRE(size <= plan::INDEX_LIMIT, "{}: an indexed axis may have at most {} elements, got {}",
                   Origin::current(), plan::INDEX_LIMIT, size);
}

}  // namespace

Shape broadcast_shape(const Shape &a, const Shape &b) {
  Shape shape = a;
  if (!a.has_same_dims(b)) {
    for (u32 dim = 0; dim < b.depth(); ++dim) {
      if (b[dim] > a[dim]) shape.update_dim(dim, b[dim]);
    }
  }
  if (b.batch() > a.batch()) shape.update_batch(b.batch());
  return shape;
}

Shape reshaped(const Shape &from, const Shape &to) {
  PRIMITIV_REQUIRE(from.volume() == to.volume() && (!to.has_batch() || to.batch() == from.batch()),
                   "reshape: the volume must stay and the new batch be 1 or the same, got {} to {}", from.to_string(),
                   to.to_string());
  return to.resize_batch(from.batch());
}

Strides dense_strides(const Shape &shape) {
  Strides strides{1};
  for (u32 dim = 0; dim < BATCH; ++dim) strides[dim + 1] = strides[dim] * shape[dim];
  return strides;
}

Tensor constant(Device &device, const Shape &shape, float k, Type type) {
  auto value = plan::make_value(Value::State::CONSTANT, 1, type);
  value->constant = is_narrow(type) ? rounded(type, k) : k;
  Tensor x = TensorInternals::make(device, std::move(value), shape, {});
  TensorInternals::set_weak(x, true);
  return x;
}

bool is_constant(const Tensor &x, float k) {
  x.check_valid();
  return TensorInternals::value(x)->state == Value::State::CONSTANT && TensorInternals::value(x)->constant == k;
}

Tensor indices(Device &device, const Shape &shape, std::span<const u32> ids) {
  detail::RecycledVector<float> codes(ids.size());
  const u32 largest = std::ranges::max(ids);
  check_indexable(largest + 1ULL);
  std::ranges::transform(ids, codes.begin(), plan::encode_index);
  Tensor uploaded = upload(device, shape, codes.data());
  TensorInternals::value(uploaded)->index_bound = largest + 1;
  return uploaded;
}

Tensor positions(Device &device, const Shape &shape, u32 axis) {
  check_indexable(extent(shape, axis));
  Strides strides{};
  strides[axis] = 1;
  return TensorInternals::make(device, plan::make_value(Value::State::POSITION, extent(shape, axis)), shape, strides);
}

Tensor reshape(const Tensor &x, const Shape &shape) {
  if (TensorInternals::shape(x) == shape) return x;
  plan::View view = TensorInternals::view(x);
  Strides strides{};
  plan::View::Axis *source = view.axes;
  for (u32 dim = 0; dim <= shape.depth(); ++dim) {
    const u32 axis = dim < shape.depth() ? dim : BATCH, size = extent(shape, axis);
    if (size == 1) continue;
    if (source->size % size != 0) return strided(x, shape, dense_strides(shape));
    strides[axis] = source->stride;
    *source = {source->size / size, source->stride * size};
    if (source->size == 1) ++source;
  }
  return restride(x, shape, strides, view.offset);
}

Tensor slice(const Tensor &x, u32 axis, u32 lower, u32 upper) {
  const Strides &strides = TensorInternals::strides(x);
  Tensor part = restride(x, resized(TensorInternals::shape(x), axis, upper - lower), strides,
                         TensorInternals::offset(x) + lower * strides[axis]);
  const Value &value = *TensorInternals::value(x);
  if (axis != BATCH || !x.shape().has_batch() || value.state != Value::State::STORED ||
      !TensorInternals::view(part).is_contiguous() || is_tracing()) {
    return part;
  }
  // Samples of a stored data set become a value of their own, so that where they start is no part of a plan's key.
  auto samples = plan::make_value(Value::State::STORED, part.shape().size(), value.type);
  samples->block = value.block;
  samples->ticket = value.ticket;
  samples->origin = value.origin;
  samples->error_flag = value.error_flag;
  samples->index_bound = value.index_bound;
  samples->offset = value.offset + TensorInternals::offset(part);
  return TensorInternals::whole(x.device(), std::move(samples), part.shape());
}

Tensor expand(const Tensor &x, const Shape &shape) {
  return TensorInternals::shape(x) == shape
             ? x
             : restride(x, shape, TensorInternals::strides(x), TensorInternals::offset(x));
}

Tensor swap_axes(const Tensor &x, u32 first, u32 second) {
  const Shape &shape = TensorInternals::shape(x);
  Strides strides = TensorInternals::strides(x);
  std::swap(strides[first], strides[second]);
  // The larger axis shrinks first, or the shape on the way might be too large.
  if (extent(shape, first) < extent(shape, second)) std::swap(first, second);
  const Shape swapped = resized(resized(shape, first, extent(shape, second)), second, extent(shape, first));
  return restride(x, swapped, strides, TensorInternals::offset(x));
}

Tensor permute(const Tensor &x, std::span<const u32> order) {
  const Shape &shape = TensorInternals::shape(x);
  std::vector<u32> dims = shape.dims();
  dims.resize(std::max(dims.size(), order.size()));
  Strides strides = TensorInternals::strides(x);
  for (std::size_t dim = 0; dim < order.size(); ++dim) {
    dims[dim] = shape[order[dim]];
    strides[dim] = TensorInternals::strides(x)[order[dim]];
  }
  return restride(x, Shape(dims, shape.batch()), strides, TensorInternals::offset(x));
}

Tensor flip(const Tensor &x, u32 axis) {
  Strides strides = TensorInternals::strides(x);
  const u32 last = TensorInternals::offset(x) + (extent(x.shape(), axis) - 1) * strides[axis];
  strides[axis] = 0 - strides[axis];
  return restride(x, x.shape(), strides, last);
}

Tensor strided(const Tensor &x, const Shape &shape, const Strides &strides, u32 offset) {
  const Tensor base = TensorInternals::view(x).is_contiguous() ? x : dense(x);
  return restride(base, shape, strides, TensorInternals::offset(base) + offset);
}

Tensor dense(const Tensor &x) {
  return TensorInternals::view(x).is_contiguous() && TensorInternals::has_storage(x) ? x : copy(x);
}

// A small upload is copied, so that it lies among other results and one launch can update many of them.
Tensor resident(const Tensor &x) {
  const plan::View view = TensorInternals::view(x);
  const Value &value = *TensorInternals::value(x);
  const bool may_stay = value.state == Value::State::PENDING || value.size > plan::Pool::SMALL_BLOCK;
  Tensor own = may_stay && TensorInternals::has_storage(x) && view.is_identity(value.size) ? x : copy(x);
  TensorInternals::runtime(x.device())->compute(*TensorInternals::value(own));
  return own;
}

}  // namespace primitiv::ops
