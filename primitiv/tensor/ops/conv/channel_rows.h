// Sums over all axes of a tensor but its channels, in the order of its memory.
#pragma once

#include <algorithm>

#include "primitiv/tensor/ops/conv/image_layout.h"

namespace primitiv::ops {

/// A tensor as {before, channels, after} with the rest in the batch, in the order of its memory. Sums over all but the
/// channels take two stages: each row, which is one of `before` and `after`, and then the batch.
class ChannelRows {
 public:
  ChannelRows(const Tensor &x, u32 dim)
      : dim_(dim), is_channels_last_(x.shape().depth() == dim + 1 && has_channels_last(x, dim)), whole_(x.shape()) {
    const u32 before = is_channels_last_ ? 1 : whole_.lower_volume(dim);
    const u32 rest = whole_.size() / before / whole_[dim];
    const u32 wanted = std::clamp(whole_.size() / CHANNELS_LAST_ROWS, SHORTEST_ROW, LONGEST_ROW);
    u32 after = is_channels_last_ ? std::min(rest, wanted) : 1;
    while (rest % after != 0) --after;
    shape_ = Shape({before, whole_[dim], after}, rest / after);
  }

  const Shape &shape() const { return shape_; }
  u32 length() const { return shape_[0] * shape_[2]; }
  /// A tensor of the same shape as these rows, and back.
  Tensor of(const Tensor &x) const { return reshape(is_channels_last_ ? move_dim(x, dim_, 0) : x, shape_); }
  Tensor restore(const Tensor &rows) const {
    if (!is_channels_last_) return reshape(rows, whole_);
    Shape stored({whole_[dim_]}, whole_.batch());
    for (u32 axis = 0; axis < dim_; ++axis) stored.update_dim(axis + 1, whole_[axis]);
    return move_dim(reshape(rows, stored), 0, dim_);
  }
  /// For the short rows of channels-last images, the first element of each. Otherwise invalid.
  Tensor firsts(const Tensor &rows) const { return is_channels_last_ ? slice(rows, 2, 0, 1) : Tensor(); }
  static Tensor sum_each(const Tensor &rows) { return sum(sum(rows, 0), 2); }

 private:
  /// Channels-last images are cut into enough rows to fill a GPU.
  static constexpr u32 CHANNELS_LAST_ROWS = 24576, SHORTEST_ROW = 64, LONGEST_ROW = 512;

  u32 dim_;
  bool is_channels_last_;
  Shape whole_, shape_;
};

}  // namespace primitiv::ops
