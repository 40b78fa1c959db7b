// Sums over all axes of a tensor but its channels, in the order of its memory.
#pragma once

#include <algorithm>

#include "primitiv/tensor/ops/layout.h"

namespace primitiv::ops {

/// A tensor as {before, channels, after} with the rest in chunks, in the order of its memory. Sums over all but the
/// channels take two stages: each row, which is one of `before` and `after`, and then the chunks.
class ChannelRows {
 public:
  /// The chunks are the batch, unless the samples are `kept_apart`. Then they are dim 3, and the batch stays.
  ChannelRows(const Tensor &x, u32 dim, bool kept_apart = false)
      : layout_(x), whole_(layout_.apply(x.shape())), chunk_axis_(kept_apart ? 3 : BATCH) {
    const u32 place = layout_.place_of(dim), before = whole_.lower_volume(place), channels = whole_[place];
    const u32 batch = kept_apart ? whole_.batch() : 1, rest = whole_.size() / before / channels / batch;
    const u32 wanted = std::clamp(whole_.size() / CHANNELS_LAST_ROWS, SHORTEST_ROW, LONGEST_ROW);
    const bool is_interleaved = before == 1 && (!layout_.is_natural() || whole_.size() >= LARGE);
    u32 after = is_interleaved ? std::min(rest, wanted) : 1;
    while (rest % after != 0) --after;
    shape_ = resized(Shape({before, channels, after}, batch), chunk_axis_, rest / after);
  }

  const Shape &shape() const { return shape_; }
  u32 length() const { return shape_[0] * shape_[2]; }
  u32 chunks() const { return extent(shape_, chunk_axis_); }
  /// A tensor of x's shape as these rows, and back.
  Tensor of(const Tensor &x) const { return reshape(layout_.apply(x), shape_); }
  Tensor restore(const Tensor &rows) const { return layout_.restore(reshape(rows, whole_)); }
  /// For the short rows of channels-last images, the first element of each. Otherwise invalid.
  Tensor firsts(const Tensor &rows) const { return shape_[2] > 1 ? slice(rows, 2, 0, 1) : Tensor(); }
  static Tensor sum_each(const Tensor &rows) { return sum(sum(rows, 0), 2); }
  Tensor sum_chunks(const Tensor &sums) const { return sum(sums, chunk_axis_); }

 private:
  /// Channels-last images are cut into enough rows to fill a GPU.
  static constexpr u32 CHANNELS_LAST_ROWS = 24576, SHORTEST_ROW = 64, LONGEST_ROW = 512;
  /// So are other tensors whose channels vary fastest, from this size on. That saves a pass over them.
  static constexpr u32 LARGE = 1 << 22;

  Layout layout_;
  Shape whole_, shape_;
  u32 chunk_axis_;
};

}  // namespace primitiv::ops
