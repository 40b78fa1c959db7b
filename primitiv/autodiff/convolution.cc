#include "primitiv/autodiff/convolution.h"

namespace primitiv::autodiff {
namespace {

using Form = ops::traced::Convolve::Form;

ops::Convolution primitive_of(const Convolution &c) { return {c.rank, c.windows, c.groups}; }

Tensor with_batch(const Tensor &x, u32 batch) { return ops::expand(x, x.shape().resize_batch(batch)); }

}  // namespace

Tensor Convolution::forward(Forward &f) const {
  const Tensor &x = f.x(0), &w = f.x(1);
  if (!is_transposed) return primitive_of(*this).forward(x, w);
  return primitive_of(*this).image_gradient(with_batch(x, std::max(x.shape().batch(), w.shape().batch())), w, f.type);
}

void Convolution::backward(Backward &b) const {
  convolve_backward(b, is_transposed ? Form::IMAGE_GRADIENT : Form::FORWARD, primitive_of(*this));
}

void convolve_backward(Backward &b, Form form, const ops::Convolution &convolution) {
  const Tensor g = ops::compact(b.gy());
  if (form == Form::KERNEL_GRADIENT) {
    if (b.wants(0)) b.gx(0).add(convolution.image_gradient(b.x(1), g, b.gx(0).type()));
    if (b.wants(1)) b.gx(1).add(convolution.forward(b.x(0), g));
    return;
  }
  const Tensor &x = b.x(0), &w = b.x(1);
  const bool is_shared = !w.shape().has_batch();
  if (form == Form::FORWARD) {
    if (b.wants(0)) b.gx(0).add(convolution.image_gradient(g, w, b.gx(0).type()));
    if (b.wants(1)) b.gx(1).add(convolution.kernel_gradient(x, g, is_shared));
  } else {
    if (b.wants(0)) b.gx(0).add(convolution.forward(g, w));
    if (b.wants(1)) b.gx(1).add(convolution.kernel_gradient(g, with_batch(x, g.shape().batch()), is_shared));
  }
}

}  // namespace primitiv::autodiff
