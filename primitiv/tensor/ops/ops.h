// The primitives on tensors, from which every function, gradient and optimizer is composed. They record instructions
// and compute nothing. Public functions check their own rules first; these check only validity and devices.
//
// The batch is one more axis here, BATCH. Wherever tensors meet, an axis of size 1 is broadcast. Operands may
// have any type. Views, copies, gathers and assemblies keep it; all that computes gives F32, and only `cast` rounds.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <vector>

#include "primitiv/plan/geometry.h"
#include "primitiv/tensor/context.h"
#include "primitiv/tensor/tensor.h"

namespace primitiv::ops {

using plan::i32;
using plan::Op;
using plan::Type;
using plan::u32;

inline constexpr u32 BATCH = Shape::MAX_DEPTH;
using Strides = std::array<u32, BATCH + 1>;

inline u32 extent(const Shape &shape, u32 axis) { return axis == BATCH ? shape.batch() : shape[axis]; }
inline Shape resized(const Shape &shape, u32 axis, u32 size) {
  return axis == BATCH ? shape.resize_batch(size) : shape.resize_dim(axis, size);
}
/// The larger size on each axis.
Shape broadcast_shape(const Shape &a, const Shape &b);
/// What the public `reshape` makes of a shape; throws if it may not.
Shape reshaped(const Shape &from, const Shape &to);
Strides dense_strides(const Shape &shape);

/// While it lives, instructions that this thread records carry `name`, a string that is never freed. The outermost
/// of nested origins counts.
class Origin {
 public:
  explicit Origin(const char *name) : outer_(detail::context.origin) {
    if (outer_ == nullptr) detail::context.origin = name;
  }
  Origin(const Origin &) = delete;
  Origin &operator=(const Origin &) = delete;
  ~Origin() { detail::context.origin = outer_; }
  static const char *current() { return detail::context.origin != nullptr ? detail::context.origin : "tensor"; }
  bool is_outermost() const { return outer_ == nullptr; }

 private:
  const char *outer_;
};

// Sources.

Tensor constant(Device &device, const Shape &shape, float k, Type type = Type::F32);
bool is_constant(const Tensor &x, float k);
Tensor upload(Device &device, const Shape &shape, Type type, const void *elements);
inline Tensor upload(Device &device, const Shape &shape, const float *values) {
  return upload(device, shape, Type::F32, values);
}
/// The elements widened, in storage order. Ids come as their codes.
std::vector<float> download(const Tensor &x);
/// Names one request of a device's random sequence, so that a backward function can draw the same numbers again.
using Draw = std::array<u32, 4>;
Draw next_draw(Device &device);
/// Uniform in (0, 1].
Tensor uniform(Device &device, const Shape &shape, const Draw &draw);
inline Tensor uniform(Device &device, const Shape &shape) { return uniform(device, shape, next_draw(device)); }
/// Index codes (see scalar_ops.h): of `ids`, and of each element's own coordinate along `axis`.
Tensor indices(Device &device, const Shape &shape, std::span<const u32> ids);
Tensor positions(Device &device, const Shape &shape, u32 axis);
/// One index code for each sample.
inline Tensor sample_indices(Device &device, std::span<const u32> ids) {
  return indices(device, Shape({}, static_cast<u32>(ids.size())), ids);
}

// Views, which copy nothing unless `reshape` must.

/// `shape` has as many elements as `x`, batch included.
Tensor reshape(const Tensor &x, const Shape &shape);
Tensor slice(const Tensor &x, u32 axis, u32 lower, u32 upper);
/// Repeats the axes of size 1 to fill `shape`.
Tensor expand(const Tensor &x, const Shape &shape);
Tensor swap_axes(const Tensor &x, u32 first, u32 second);
/// Dim i of the result is dim order[i] of `x`.
Tensor permute(const Tensor &x, std::span<const u32> order);
Tensor flip(const Tensor &x, u32 axis);
/// Any view of `x`'s elements in storage order.
Tensor strided(const Tensor &x, const Shape &shape, const Strides &strides, u32 offset = 0);
/// `x` with its elements in memory, in storage order.
Tensor dense(const Tensor &x);
/// `x` computed now into device memory of its own, as long-lived state should be.
Tensor resident(const Tensor &x);

// Layouts. In memory, images [X0, X1, C] are either planar, in the order of their dims, or channels-last, with their
// channels varying fastest. Only a convolution or a transposed view makes such a layout, and other primitives follow
// their operands; see layout.h.

bool is_channels_last(const Tensor &x);
/// Whether the rows of a matrix are consecutive, and not its columns.
bool is_transposed(const Tensor &x);
/// Views of [X0, X1, C, ...] as [C, X0, X1, ...], and back.
Tensor channels_to_dim0(const Tensor &x);
Tensor channels_to_dim2(const Tensor &x);
/// As `dense`, but in the layout that `x` has.
Tensor compact(const Tensor &x);
/// As `dense`, with zeros that fill dim 0 up to a multiple of 16 bytes.
Tensor in_vectors(const Tensor &x);

/// Reshapes images in the order in which a layout has their elements.
struct ImageOrder {
  Tensor reshape(const Tensor &x, const Shape &shape) const;
  /// The inverse.
  Tensor restore(const Tensor &x, const Shape &images) const;

  bool is_channels_last = false;
};

// Types.

Type type_of(const Tensor &x);
/// Rounds to a narrow type. Any other merely relabels the elements, so ids stay index codes.
Tensor cast(const Tensor &x, Type type);
/// A new value with `x`'s elements in storage order.
Tensor copy(const Tensor &x);

// Computation.

/// A tensor or a number.
struct Argument {
  Argument(const Tensor &x) : tensor(&x) {}
  Argument(float k) : number(k) {}
  const Tensor *tensor = nullptr;
  float number = 0;
};

/// A row of the scalar-op table. At least one argument is a tensor.
Tensor map(Op op, const Tensor &a);
Tensor map(Op op, Argument a, Argument b);
Tensor map(Op op, Argument a, Argument b, Argument c);
inline Tensor select(const Tensor &condition, Argument a, Argument b) { return map(Op::SELECT, condition, a, b); }

/// ADD, MAX or MIN over the axes from `first` to `last`, which become 1. An axis beyond BATCH has size 1.
Tensor reduce(Op op, const Tensor &x, u32 first, u32 last);
inline Tensor reduce(Op op, const Tensor &x, u32 axis) { return reduce(op, x, axis, axis); }
inline Tensor sum(const Tensor &x, u32 axis) { return reduce(Op::ADD, x, axis); }
/// Sums over each axis on which `shape` has size 1: the gradient of `expand`.
Tensor sum_to(const Tensor &x, const Shape &shape);
/// The code of the lowest index along `axis` at which `x` attains `extreme`, its MAX or MIN there.
Tensor first_index_of(const Tensor &x, const Tensor &extreme, u32 axis);

/// The index codes of the first `kept` elements along `axis` in sorted order, as `plan::Sorting` has it.
Tensor order(const Tensor &x, u32 axis, u32 kept, bool descending);

/// In this shape: 1 where an element's coordinate along `axis` is the index, and 0 elsewhere.
Tensor one_hot(const Shape &shape, const Tensor &index, u32 axis);
/// 1 where an index code stands for an index below `limit`, and 0 elsewhere.
Tensor is_below(const Tensor &index, u32 limit);

/// `x` read along `axis` at the index codes, whose size on that axis the result takes. A bad index reads 0.
Tensor gather(const Tensor &x, const Tensor &index, u32 axis);
/// `base` with `x` added along `axis` at the index codes. On other axes `x` has base's sizes. A bad index adds nothing.
Tensor scatter_add(const Tensor &base, const Tensor &x, const Tensor &index, u32 axis);
/// The same with the maximum, in which NaN survives. `base` must hold no NaN. A trace sees no gradient through it.
Tensor scatter_max(const Tensor &base, const Tensor &x, const Tensor &index, u32 axis);
/// The same with `x` in the place of what was there, in base's type. The indices must differ. If nothing else holds
/// `base`, its memory is used.
Tensor put(const Tensor &base, const Tensor &x, const Tensor &index, u32 axis);

/// A tensor, and where its elements go in the storage of a larger one.
struct Piece {
  Tensor x;
  Strides strides;
  u32 offset;
};
/// A tensor made of pieces that cover it exactly once. It has their type if they share one, constants aside.
Tensor assemble(const Shape &shape, std::span<const Piece> pieces);
Tensor concat(std::span<const Tensor> xs, u32 axis);
/// `x` with `before` and `after` elements of `k` around it along `axis`.
Tensor pad(const Tensor &x, u32 axis, u32 before, u32 after, float k);

// In mixed precision, products round their operands to BF16.

/// [m, k, ...] times [k, n, ...]. Transposed views cost nothing, and a shared `a` makes one wide product.
Tensor matmul(const Tensor &a, const Tensor &b);

/// Those of a pooling or a depthwise convolution. conv/convolution.h has all other convolutions.
using Windows = std::array<plan::Window, 2>;

inline Tensor add(Argument a, Argument b) { return map(Op::ADD, a, b); }
inline Tensor sub(Argument a, Argument b) { return map(Op::SUBTRACT, a, b); }
inline Tensor mul(Argument a, Argument b) { return map(Op::MULTIPLY, a, b); }
inline Tensor div(Argument a, Argument b) { return map(Op::DIVIDE, a, b); }

// Steps, which change long-lived state wholly or not at all.

/// State that was `before` and has just been assigned `after`.
struct Replacement {
  Tensor before;
  Tensor &after;
};
/// If the step that is being recorded cannot get its memory, each `after` will hold what its `before` did.
void make_revocable(std::span<Replacement> replacements);

/// Runs what this thread has recorded, without waiting for it, unless that is too little for the backend.
void start_work(Device &device);

using StepCount = std::shared_ptr<std::atomic<u32>>;
/// Says that a training step has been recorded on the device. It runs when its graph is next cleared, so that values
/// which only the graph held need no memory of their own, or at the next read or step. If it is refused, `count`, which
/// may be null, goes down by 1.
void end_step(Device &device, StepCount count);

}  // namespace primitiv::ops
