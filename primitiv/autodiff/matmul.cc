#include "primitiv/autodiff/matmul.h"

#include "primitiv/tensor/ops/conv/channel_rows.h"

namespace primitiv::autodiff {

// The right operand comes first. A weight on the left is then read for the last time before its gradient is made, and
// can be updated in place.
void MatMul::backward(Backward &b) {
  if (b.wants(1)) b.gx(1).add_outer(ops::swap_axes(b.x(0), 0, 1), ops::swap_axes(b.gy(), 0, 1));
  if (b.wants(0)) b.gx(0).add_outer(b.gy(), b.x(1), ops::is_transposed(b.x(0)));
}

Tensor AddBias::forward(Forward &f) const {
  return ops::add(f.x(0), ops::reshape(f.x(1), Shape().resize_dim(dim, f.x(1).shape()[0])));
}

void AddBias::backward(Backward &b) const {
  if (b.wants(0)) b.gx(0).add(b.gy());
  if (!b.wants(1)) return;
  const ops::ChannelRows rows(b.gy(), dim);
  b.gx(1).add(ops::reshape(rows.sum_each(rows.of(b.gy())), b.gx(1).shape().resize_batch(rows.shape().batch())));
}

}  // namespace primitiv::autodiff
