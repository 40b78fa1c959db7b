#include "primitiv/autodiff/rearrange.h"

namespace primitiv::autodiff {

void Split::forward(Forward &f, std::span<Tensor> results) const {
  for (u32 i = 0; i < results.size(); ++i) results[i] = ops::slice(f.x(0), axis, i * size, (i + 1) * size);
}

void Split::backward(Backward &b) const {
  for (u32 i = 0; i < b.result_gradients.size(); ++i) {
    if (b.gy(i).valid()) b.gx(0).add_slice(b.gy(i), axis, i * size);
  }
}

Concat Concat::of(std::span<const Tensor *const> arguments, u32 axis) {
  Concat concat{axis, {}};
  u32 end = 0;
  for (const Tensor *x : arguments) concat.ends.push_back(end += ops::extent(x->shape(), axis));
  return concat;
}

Tensor Concat::forward(Forward &f) const {
  TensorList parts;
  parts.reserve(f.arguments.size());
  for (const Tensor *x : f.arguments) parts.push_back(is_narrow(f.type) ? ops::cast(*x, f.type) : *x);
  return ops::concat(parts, axis);
}

void Concat::backward(Backward &b) const {
  for (std::size_t i = 0; i < ends.size(); ++i) {
    if (b.wants(i)) b.gx(i).add(ops::slice(b.gy(), axis, i == 0 ? 0 : ends[i - 1], ends[i]));
  }
}

void Permute::backward(Backward &b) const {
  std::vector<u32> inverse(order.size());
  for (u32 dim = 0; dim < order.size(); ++dim) inverse[order[dim]] = dim;
  b.gx(0).add(ops::permute(b.gy(), inverse));
}

void assemble_backward(Backward &b, std::span<const ops::Piece> pieces) {
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    if (b.wants(i)) b.gx(i).add(ops::strided(b.gy(), pieces[i].x.shape(), pieces[i].strides, pieces[i].offset));
  }
}

}  // namespace primitiv::autodiff
