#include "primitiv/autodiff/matmul.h"

#include "primitiv/tensor/ops/conv/channel_rows.h"
#include "primitiv/tensor/ops/ragged_matmul.h"

namespace primitiv::autodiff {

// The right operand comes first. A weight on the left is then read for the last time before its gradient is made, and
// can be updated in place.
void MatMul::backward(Backward &b) {
  if (b.wants(1)) b.gx(1).add_outer(ops::swap_axes(b.x(0), 0, 1), ops::swap_axes(b.gy(), 0, 1));
  if (b.wants(0)) b.gx(0).add_outer(b.gy(), b.x(1), ops::is_transposed(b.x(0)));
}

Tensor GroupedMatMul::forward(Forward &f) {
  const Tensor ends = ops::checked_group_ends(f.name, f.x(2), f.x(1).shape()[1]);
  f.save(ends);
  return ops::ragged_matmul(f.x(0), f.x(1), ends);
}

void GroupedMatMul::backward(Backward &b) { ragged_backward(b, false, b.saved[0]); }

void ragged_backward(Backward &b, bool cuts_k, const Tensor &ends) {
  if (cuts_k) {
    if (b.wants(0)) b.gx(0).add(ops::ragged_matmul(b.gy(), b.x(1), ends));
    if (b.wants(1)) b.gx(1).add(ops::ragged_matmul(ops::swap_axes(b.gy(), 0, 1), b.x(0), ends));
  } else {
    if (b.wants(1)) b.gx(1).add(ops::ragged_matmul(ops::swap_axes(b.x(0), 0, 1), b.gy(), ends));
    if (!b.wants(0)) return;
    // The gradient lies as the matrices do, so that their update can be the product's epilogue.
    b.gx(0).add(ops::is_transposed(b.x(0)) ? ops::swap_axes(ops::ragged_outer(b.x(1), b.gy(), ends), 0, 1)
                                           : ops::ragged_outer(b.gy(), b.x(1), ends));
  }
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
