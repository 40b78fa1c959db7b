// Values with one number for each channel, an index along some dim of a larger value.
#pragma once

#include <algorithm>

#include "primitiv/graph/function.h"

namespace primitiv::detail {

/// A tensor as {before, channels, after} with the rest in the batch, in the order of its memory. Sums over all but the
/// channels take two stages: each row, which is one of `before` and `after`, and then the batch.
class ChannelRows {
 public:
  ChannelRows(const Tensor &x, ops::u32 dim) : layout_{dim == 2 && ops::is_channels_last(x)}, whole_(x.shape()) {
    const ops::u32 before = layout_.is_channels_last ? 1 : whole_.lower_volume(dim);
    const ops::u32 rest = whole_.size() / before / whole_[dim];
    const ops::u32 wanted = std::clamp(whole_.size() / INTERLEAVED_ROWS, SHORTEST_ROW, LONGEST_ROW);
    ops::u32 after = layout_.is_channels_last ? std::min(rest, wanted) : 1;
    while (rest % after != 0) --after;
    shape_ = Shape({before, whole_[dim], after}, rest / after);
  }

  const Shape &shape() const { return shape_; }
  ops::u32 length() const { return shape_[0] * shape_[2]; }
  /// A tensor of the same shape as these rows, and back.
  Tensor of(const Tensor &x) const { return layout_.reshape(x, shape_); }
  Tensor restore(const Tensor &rows) const { return layout_.restore(rows, whole_); }
  /// For the short rows of interleaved images, the first element of each. Otherwise invalid.
  Tensor firsts(const Tensor &rows) const { return layout_.is_channels_last ? ops::slice(rows, 2, 0, 1) : Tensor(); }
  static Tensor sum_each(const Tensor &rows) { return ops::sum(ops::sum(rows, 0), 2); }

 private:
  /// Interleaved images are cut into enough rows to fill a GPU.
  static constexpr ops::u32 INTERLEAVED_ROWS = 24576, SHORTEST_ROW = 64, LONGEST_ROW = 512;

  ops::ImageOrder layout_;
  Shape whole_, shape_;
};

/// `x` plus the {channels} `bias`, of batch 1, repeated on every axis but `dim`.
template <NodeOrTensor Var>
Var add_to_channels(const char *name, const Var &x, const Var &bias, ops::u32 dim, const TypeRule &types = {}) {
  const ops::u32 channels = x.shape()[dim];
  return apply<Var>(
      {name, x.shape(), KEEP_NONE, types, by_sample(dim).sharing(1)}, {&x, &bias},
      [=](Forward &f) { return ops::add(f.x(0), ops::reshape(f.x(1), Shape().resize_dim(dim, channels))); },
      [=](Backward &b) {
        if (b.wants(0)) b.gx(0).add(b.gy());
        if (!b.wants(1)) return;
        const ChannelRows rows(b.gy(), dim);
        b.gx(1).add(ops::reshape(rows.sum_each(rows.of(b.gy())), Shape({channels}, rows.shape().batch())));
      });
}

}  // namespace primitiv::detail
