// Values with one number for each channel, an index along some dim of a larger value.
#pragma once

#include "primitiv/core/function.h"

namespace primitiv::detail {

/// `shape` as [elements of a row, channels] with all that lies beyond `dim` in the batch.
inline Shape channel_rows(const Shape &shape, ops::u32 dim) {
  return Shape({shape.lower_volume(dim), shape[dim]}, shape.size() / shape.lower_volume(dim + 1));
}

/// `x` plus the {channels} `bias`, of batch 1, repeated on every axis but `dim`.
template <NodeOrTensor Var>
Var add_to_channels(const char *name, const Var &x, const Var &bias, ops::u32 dim, const TypeRule &types = {}) {
  const Shape rows = channel_rows(x.shape(), dim);
  return apply<Var>(
      {name, x.shape(), KEEP_NONE, types}, {&x, &bias},
      [=](Forward &f) { return ops::add(f.x(0), ops::reshape(f.x(1), Shape().resize_dim(dim, rows[1]))); },
      [=](Backward &b) {
        if (b.wants(0)) b.gx(0).add(b.gy());
        if (b.wants(1))
          b.gx(1).add(ops::reshape(ops::sum(ops::reshape(b.gy(), rows), 0), Shape({rows[1]}, rows.batch())));
      });
}

}  // namespace primitiv::detail
