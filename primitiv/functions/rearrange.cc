#include "primitiv/functions/rearrange.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>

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

template <NodeOrTensor Var>
Var slice_along(const char *name, const Var &x, u32 axis, u32 lower, u32 upper) {
  const Shape shape = x.shape();
  PRIMITIV_REQUIRE(lower < upper && upper <= extent(shape, axis),
                   "{}: the range must be within [0, {}) and not empty, got [{}, {}) of {}", name, extent(shape, axis),
                   lower, upper, shape.to_string());
  if (axis == NO_AXIS) return positive(x);
  return apply<Var>(
      {name,
       ops::resized(shape, axis, upper - lower),
       KEEP_NONE,
       {Promotion::REARRANGED},
       by_sample_along(axis, lower)},
      {&x}, [=](Forward &f) { return ops::slice(f.x(0), axis, lower, upper); },
      [=](Backward &b) { b.gx(0).add_slice(b.gy(), axis, lower); });
}

template <NodeOrTensor Var>
std::vector<Var> split_along(const char *name, const Var &x, u32 axis, u32 n) {
  const Shape shape = x.shape();
  PRIMITIV_REQUIRE(n > 0 && extent(shape, axis) % n == 0, "{}: the number of parts must divide {}, got {} for {}", name,
                   extent(shape, axis), n, shape.to_string());
  if (axis == NO_AXIS) return {x};
  const u32 size = extent(shape, axis) / n;
  std::vector<Var> parts(n);
  apply_into<Var>(
      parts, {name, ops::resized(shape, axis, size), KEEP_NONE, {Promotion::REARRANGED}, by_sample_along(axis)},
      std::array{&x},
      [=](Forward &f, std::span<Tensor> ys) {
        for (u32 i = 0; i < n; ++i) ys[i] = ops::slice(f.x(0), axis, i * size, (i + 1) * size);
      },
      [=](Backward &b) {
        for (u32 i = 0; i < n; ++i) {
          if (b.gy(i).valid()) b.gx(0).add_slice(b.gy(i), axis, i * size);
        }
      });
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
  const Signature signature{
      name, ops::resized(shape, axis, ends.back()), KEEP_NONE, {Promotion::REARRANGED}, by_sample_along(axis)};
  Var joined;
  apply_into<Var>(
      {&joined, 1}, signature, xs,
      [axis](Forward &f) {
        TensorList parts;
        parts.reserve(f.arguments.size());
        for (const Tensor *x : f.arguments) parts.push_back(is_narrow(f.type) ? ops::cast(*x, f.type) : *x);
        return ops::concat(parts, axis);
      },
      [axis, ends = std::move(ends)](Backward &b) {
        for (std::size_t i = 0; i < ends.size(); ++i) {
          if (b.wants(i)) b.gx(i).add(ops::slice(b.gy(), axis, i == 0 ? 0 : ends[i - 1], ends[i]));
        }
      });
  return joined;
}

/// A view of x, whose gradient is the inverse view of the result's.
template <NodeOrTensor Var, typename View, typename Inverse>
Var rearranged(const char *name, const Var &x, const Shape &shape, const Batching &batching, const View &view,
               const Inverse &inverse) {
  return apply<Var>(
      {name, shape, KEEP_NONE, {Promotion::REARRANGED}, batching}, {&x}, [view](Forward &f) { return view(f.x(0)); },
      [inverse](Backward &b) { b.gx(0).add(inverse(b.gy())); });
}

template <NodeOrTensor Var>
Var swap_with_batch(const char *name, const Var &x, u32 dim) {
  const Shape shape = x.shape();
  const auto swap = [dim](const Tensor &v) { return ops::swap_axes(v, dim, BATCH); };
  return rearranged(name, x, shape.resize_dim(dim, 1).resize_batch(shape[dim]).resize_dim(dim, shape.batch()), {}, swap,
                    swap);
}

}  // namespace

template <NodeOrTensor Var>
Var pick(const Var &x, const std::vector<u32> &ids, u32 dim) {
  return apply<Var>(
      {"pick",
       picked_shape("pick", x.shape(), ids, dim),
       KEEP_NONE,
       {Promotion::LOOKUP},
       SampleIds::batching(ids, dim)},
      {&x},
      [own = SampleIds(ids), dim](Forward &f) {
        const Tensor index = own.codes(f);
        f.save(index);
        return ops::gather(f.x(0), index, dim);
      },
      [dim](Backward &b) {
        // The samples of one shared table all add into it, so they line up along `dim`.
        const u32 other = b.gx(0).shape().has_batch() ? dim : BATCH;
        b.gx(0).add_at(ops::swap_axes(b.gy(), dim, other), ops::swap_axes(b.saved[0], dim, other), dim);
      });
}
PRIMITIV_FOR_BOTH(pick, const std::vector<u32> &, u32)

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
  const auto as = [](const Shape &target) {
    return [target](const Tensor &v) { return ops::reshape(v, target.resize_batch(v.shape().batch())); };
  };
  const Shape target = ops::reshaped(x.shape(), shape);
  return rearranged("reshape", x, target, by_sample(), as(target), as(x.shape()));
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
  const auto swap = [](const Tensor &v) { return ops::swap_axes(v, 0, 1); };
  return rearranged("transpose", x, Shape({shape[1], shape[0]}, shape.batch()), by_sample(), swap, swap);
}
PRIMITIV_FOR_BOTH(transpose)

template <NodeOrTensor Var>
Var flip(const Var &x, u32 dim) {
  const auto reverse = [axis = axis_of("flip", dim)](const Tensor &v) {
    return axis != NO_AXIS ? ops::flip(v, axis) : v;
  };
  return rearranged("flip", x, x.shape(), by_sample(dim), reverse, reverse);
}
PRIMITIV_FOR_BOTH(flip, u32)

template <NodeOrTensor Var>
Var permute_dims(const Var &x, const std::vector<u32> &perm) {
  const Shape shape = x.shape();
  bool is_valid = perm.size() >= shape.depth() && perm.size() <= Shape::MAX_DEPTH;
  std::vector<u32> dims, inverse;
  for (u32 i = 0; is_valid && i < perm.size(); ++i) {
    refuse_negative_dim("permute_dims", perm[i]);
    dims.push_back(shape[perm[i]]);
    inverse.push_back(static_cast<u32>(std::ranges::find(perm, i) - perm.begin()));
    is_valid = inverse.back() < perm.size();
  }
  PRIMITIV_REQUIRE(is_valid, "permute_dims: perm must be a permutation of all dims, at most 8, got {{{}}} for {}",
                   fmt::format("{}", fmt::join(perm, ",")), shape.to_string());
  const auto by = [](const std::vector<u32> &order) {
    return [order](const Tensor &v) { return ops::permute(v, order); };
  };
  u32 digits = 1;
  for (const u32 dim : perm) digits = digits * Shape::MAX_DEPTH + dim;
  return rearranged("permute_dims", x, Shape(dims, shape.batch()), by_sample(digits), by(perm), by(inverse));
}
PRIMITIV_FOR_BOTH(permute_dims, const std::vector<u32> &)

template <NodeOrTensor Var>
Var broadcast(const Var &x, u32 dim, u32 size) {
  check_dim("broadcast", dim);
  PRIMITIV_REQUIRE(x.shape()[dim] == 1 && size > 0,
                   "broadcast: dim {} must have size 1 and the new size be at least 1, got {} and {}", dim,
                   x.shape().to_string(), size);
  const Shape shape = x.shape().resize_dim(dim, size);
  return rearranged(
      "broadcast", x, shape, by_sample(),
      [shape](const Tensor &v) { return ops::expand(v, shape.resize_batch(v.shape().batch())); },
      [](const Tensor &gy) { return gy; });
}
PRIMITIV_FOR_BOTH(broadcast, u32, u32)

namespace batch {

template <NodeOrTensor Var>
Var pick(const Var &x, const std::vector<u32> &ids) {
  const Shape shape = x.shape();
  PRIMITIV_REQUIRE(!ids.empty(), "batch::pick: there must be at least one id");
  PRIMITIV_REQUIRE(std::ranges::max(ids) < shape.batch(),
                   "batch::pick: ids must be below the batch size, got {} for {}", std::ranges::max(ids),
                   shape.to_string());
  const Tensor index = sample_indices(x.device(), ids);
  return apply<Var>(
      {"batch::pick", shape.resize_batch(index.shape().batch()), KEEP_NONE, {Promotion::LOOKUP}}, {&x},
      [index](Forward &f) { return ops::gather(f.x(0), index, BATCH); },
      [index](Backward &b) { b.gx(0).add_at(b.gy(), index, BATCH); });
}
PRIMITIV_FOR_BOTH(pick, const std::vector<u32> &)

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
