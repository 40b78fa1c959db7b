#include "primitiv/functions/rearrange.h"

#include <fmt/ranges.h>
#include <limits>

#include "primitiv/autodiff/rearrange.h"
#include "primitiv/functions/define.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::extent;

/// The axis for a dim of any number: all beyond the last have size 1.
constexpr u32 NO_AXIS = BATCH + 1;
u32 axis_of(const char *name, u32 dim) {
  if (dim < BATCH) return dim;
  refuse_negative_dim(name, dim);
  return NO_AXIS;
}

template <NodeOrTensor Var, autodiff::Operation Operation>
Var rearranged(const char *name, const Var &x, const Shape &shape, Operation operation) {
  return apply<Var>({name, shape, {Promotion::REARRANGED}}, std::move(operation), {&x});
}

template <NodeOrTensor Var>
Var slice_along(const char *name, const Var &x, u32 axis, u32 lower, u32 upper) {
  const Shape shape = x.shape();
  PRIMITIV_REQUIRE(lower < upper && upper <= extent(shape, axis),
                   "{}: the range must be within [0, {}) and not empty, got [{}, {}) of {}", name, extent(shape, axis),
                   lower, upper, shape.to_string());
  if (axis == NO_AXIS) return positive(x);
  return rearranged(name, x, ops::resized(shape, axis, upper - lower), autodiff::Slice{axis, lower, upper});
}

template <NodeOrTensor Var>
std::vector<Var> split_along(const char *name, const Var &x, u32 axis, u32 n) {
  const Shape shape = x.shape();
  PRIMITIV_REQUIRE(n > 0 && extent(shape, axis) % n == 0, "{}: the number of parts must divide {}, got {} for {}", name,
                   extent(shape, axis), n, shape.to_string());
  if (axis == NO_AXIS) return {x};
  const u32 size = extent(shape, axis) / n;
  std::vector<Var> parts(n);
  const Signature signature{name, ops::resized(shape, axis, size), {Promotion::REARRANGED}};
  apply_into<Var>(parts, signature, autodiff::Split{axis, size}, std::array{&x});
  return parts;
}

template <NodeOrTensor Var>
Var concat_along(const char *name, const std::vector<const Var *> &xs, u32 axis) {
  PRIMITIV_REQUIRE(!xs.empty(), "{}: there must be at least one argument", name);
  PRIMITIV_REQUIRE(std::ranges::count(xs, nullptr) == 0, "{}: an argument is a null pointer", name);
  Shape shape = xs[0]->shape();
  RecycledVector<u32> ends;
  ends.reserve(xs.size());
  std::uint64_t length = 0;
  for (const Var *x : xs) {
    const Shape own = x->shape();
    PRIMITIV_REQUIRE(shape.has_same_loo_dims(own, axis), "{}: all other dims must be equal, got {} and {}", name,
                     shape.to_string(), own.to_string());
    if (axis != BATCH) shape.update_batch(common_batch(name, shape, own));
    ends.push_back(static_cast<u32>(length += extent(own, axis)));
  }
  PRIMITIV_REQUIRE(length <= std::numeric_limits<u32>::max(), "{}: the limit is 2^32 - 1 elements, got a length of {}",
                   name, length);
  const Signature signature{name, ops::resized(shape, axis, ends.back()), {Promotion::REARRANGED}};
  Var joined;
  apply_into<Var>({&joined, 1}, signature, autodiff::Concat{axis, std::move(ends)}, xs);
  return joined;
}

template <NodeOrTensor Var>
Var swap_with_batch(const char *name, const Var &x, u32 dim) {
  const Shape shape = x.shape();
  const Shape swapped = shape.resize_dim(dim, 1).resize_batch(shape[dim]).resize_dim(dim, shape.batch());
  return rearranged(name, x, swapped, autodiff::SwapAxes{dim, BATCH});
}

}  // namespace

template <NodeOrTensor Var>
Var slice(const Var &x, u32 dim, u32 lower, u32 upper) {
  return slice_along("slice", x, axis_of("slice", dim), lower, upper);
}
PRIMITIV_FOR_BOTH(slice, u32, u32, u32)

template <NodeOrTensor Var>
std::vector<Var> split(const Var &x, u32 dim, u32 n) {
  if constexpr (std::same_as<Var, Node>) check_dim("split", dim);
  return split_along("split", x, axis_of("split", dim), n);
}
template std::vector<Node> split(const Node &, u32, u32);
template std::vector<Tensor> split(const Tensor &, u32, u32);

template <NodeOrTensor Var>
Var concat(const std::vector<const Var *> &xs, u32 dim) {
  check_dim("concat", dim);
  return concat_along("concat", xs, dim);
}
template Node concat(const std::vector<const Node *> &, u32);
template Tensor concat(const std::vector<const Tensor *> &, u32);

template <NodeOrTensor Var>
Var reshape(const Var &x, const Shape &shape) {
  const Shape target = ops::reshaped(x.shape(), shape);
  return rearranged("reshape", x, target, autodiff::Reshape{target.resize_batch(1)});
}
PRIMITIV_FOR_BOTH(reshape, const Shape &)

template <NodeOrTensor Var>
Var flatten(const Var &x) {
  return reshape(x, {x.shape().volume()});
}
PRIMITIV_FOR_BOTH(flatten)

template <NodeOrTensor Var>
Var transpose(const Var &x) {
  const Shape shape = x.shape();
  PRIMITIV_REQUIRE(shape.is_matrix(), "transpose: the depth must be at most 2, got {}", shape.to_string());
  return rearranged("transpose", x, Shape({shape[1], shape[0]}, shape.batch()), autodiff::SwapAxes{0, 1});
}
PRIMITIV_FOR_BOTH(transpose)

template <NodeOrTensor Var>
Var flip(const Var &x, u32 dim) {
  if (axis_of("flip", dim) == NO_AXIS) return positive(x);
  return rearranged("flip", x, x.shape(), autodiff::Flip{dim});
}
PRIMITIV_FOR_BOTH(flip, u32)

template <NodeOrTensor Var>
Var permute_dims(const Var &x, const std::vector<u32> &perm) {
  const Shape shape = x.shape();
  std::vector<u32> dims, in_order;
  for (const u32 dim : perm) {
    refuse_negative_dim("permute_dims", dim);
    dims.push_back(shape[dim]);
    in_order.push_back(static_cast<u32>(in_order.size()));
  }
  const bool covers_dims = perm.size() >= shape.depth() && perm.size() <= Shape::MAX_DEPTH;
  PRIMITIV_REQUIRE(covers_dims && std::ranges::is_permutation(perm, in_order),
                   "permute_dims: perm must be a permutation of all dims, at most 8, got {{{}}} for {}",
                   fmt::format("{}", fmt::join(perm, ",")), shape.to_string());
  return rearranged("permute_dims", x, Shape(dims, shape.batch()), autodiff::Permute{perm});
}
PRIMITIV_FOR_BOTH(permute_dims, const std::vector<u32> &)

template <NodeOrTensor Var>
Var broadcast(const Var &x, u32 dim, u32 size) {
  check_dim("broadcast", dim);
  PRIMITIV_REQUIRE(x.shape()[dim] == 1 && size > 0,
                   "broadcast: dim {} must have size 1 and the new size be at least 1, got {} and {}", dim,
                   x.shape().to_string(), size);
  return rearranged("broadcast", x, x.shape().resize_dim(dim, size), autodiff::Broadcast{dim, size});
}
PRIMITIV_FOR_BOTH(broadcast, u32, u32)

template <NodeOrTensor Var>
Var pad(const Var &x, u32 dim, u32 before, u32 after, float value) {
  check_dim("pad", dim);
  const u32 size = x.shape()[dim];
  PRIMITIV_REQUIRE(std::uint64_t{before} + size + after <= ~u32{0}, "pad: a size must be below 2^32, got {} + {} + {}",
                   before, size, after);
  const Shape shape = x.shape().resize_dim(dim, before + size + after);
  return apply<Var>({"pad", shape}, autodiff::Pad{dim, before, after, value}, {&x});
}
PRIMITIV_FOR_BOTH(pad, u32, u32, u32, float)

namespace batch {

template <NodeOrTensor Var>
Var slice(const Var &x, u32 lower, u32 upper) {
  return slice_along("batch::slice", x, BATCH, lower, upper);
}
PRIMITIV_FOR_BOTH(slice, u32, u32)

template <NodeOrTensor Var>
std::vector<Var> split(const Var &x, u32 n) {
  return split_along("batch::split", x, BATCH, n);
}
template std::vector<Node> split(const Node &, u32);
template std::vector<Tensor> split(const Tensor &, u32);

template <NodeOrTensor Var>
Var to_dim(const Var &x, u32 dim) {
  check_dim("batch::to_dim", dim);
  PRIMITIV_REQUIRE(x.shape()[dim] == 1, "batch::to_dim: dim {} must have size 1, got {}", dim, x.shape().to_string());
  return swap_with_batch("batch::to_dim", x, dim);
}
PRIMITIV_FOR_BOTH(to_dim, u32)

template <NodeOrTensor Var>
Var from_dim(const Var &x, u32 dim) {
  check_dim("batch::from_dim", dim);
  PRIMITIV_REQUIRE(!x.shape().has_batch(), "batch::from_dim: the batch must be 1, got {}", x.shape().to_string());
  return swap_with_batch("batch::from_dim", x, dim);
}
PRIMITIV_FOR_BOTH(from_dim, u32)

template <NodeOrTensor Var>
Var concat(const std::vector<const Var *> &xs) {
  return concat_along("batch::concat", xs, BATCH);
}
template Node concat(const std::vector<const Node *> &);
template Tensor concat(const std::vector<const Tensor *> &);

}  // namespace batch

}  // namespace primitiv::functions
