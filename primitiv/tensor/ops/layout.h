// The order in which a tensor's dims lie in memory. It never shows in a function's result. Maps, casts, reductions and
// concatenations work in the order of their operands, so a transpose before or after them costs no pass over memory.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// Either the natural order of the dims, or that order with its first dims rotated. The rotations are the layouts that
/// are worth following: a transposed matrix, channels-last images of any rank, and planar images that have been
/// permuted so that their channels are dim 0.
class Layout {
 public:
  Layout() = default;
  /// Any other order counts as natural.
  explicit Layout(const Tensor &x);

  bool is_natural() const { return fastest_ == 0; }
  /// Where `apply` puts an axis.
  u32 place_of(u32 axis) const { return axis < end_ ? (axis + end_ - fastest_) % end_ : axis; }

  /// A view with the dims in this order, and back.
  Tensor apply(const Tensor &x) const { return rotate(x, fastest_); }
  Tensor restore(const Tensor &x) const { return rotate(x, end_ - fastest_); }
  Shape apply(const Shape &shape) const;

  bool operator==(const Layout &) const = default;

 private:
  Tensor rotate(const Tensor &x, u32 first) const;

  /// The dims from `fastest_` up to `end_` come first in memory. Then come those before them, and then the rest.
  u32 fastest_ = 0, end_ = 0;
};

/// Chooses the layout of a result from those of its operands.
class LayoutChoice {
 public:
  void add(const Tensor &operand);
  /// If the operands differ, matrices stay natural, and images take the first rotated layout, which some convolution
  /// has chosen.
  Layout result() const { return has_natural_matrix_ ? Layout() : rotated_; }

 private:
  Layout rotated_;
  bool has_natural_matrix_ = false;
};

}  // namespace primitiv::ops
