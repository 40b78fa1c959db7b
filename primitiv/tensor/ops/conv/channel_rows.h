// Sums over all axes of a tensor but its channels, in the order of its memory.
#pragma once

#include <algorithm>

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// A tensor as {before, channels, after} with the rest in the batch, in the order of its memory. Sums over all but the
/// channels take two stages: each row, which is one of `before` and `after`, and then the batch.
class ChannelRows {
 public:
  ChannelRows(const Tensor &x, u32 dim) : layout_{dim == 2 && is_channels_last(x)}, whole_(x.shape()) {
    const u32 before = layout_.is_channels_last ? 1 : whole_.lower_volume(dim);
    const u32 rest = whole_.size() / before / whole_[dim];
    const u32 wanted = std::clamp(whole_.size() / CHANNELS_LAST_ROWS, SHORTEST_ROW, LONGEST_ROW);
    u32 after = layout_.is_channels_last ? std::min(rest, wanted) : 1;
    while (rest % after != 0) --after;
    shape_ = Shape({before, whole_[dim], after}, rest / after);
  }

  const Shape &shape() const { return shape_; }
  u32 length() const { return shape_[0] * shape_[2]; }
  /// A tensor of the same shape as these rows, and back.
  Tensor of(const Tensor &x) const { return layout_.reshape(x, shape_); }
  Tensor restore(const Tensor &rows) const { return layout_.restore(rows, whole_); }
  /// For the short rows of channels-last images, the first element of each. Otherwise invalid.
  Tensor firsts(const Tensor &rows) const { return layout_.is_channels_last ? slice(rows, 2, 0, 1) : Tensor(); }
  static Tensor sum_each(const Tensor &rows) { return sum(sum(rows, 0), 2); }

 private:
  /// Channels-last images are cut into enough rows to fill a GPU.
  static constexpr u32 CHANNELS_LAST_ROWS = 24576, SHORTEST_ROW = 64, LONGEST_ROW = 512;

  ImageOrder layout_;
  Shape whole_, shape_;
};

}  // namespace primitiv::ops
