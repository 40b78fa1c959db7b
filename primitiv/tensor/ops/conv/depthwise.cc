#include "primitiv/tensor/ops/conv/depthwise.h"

#include "primitiv/autodiff/trace.h"
#include "primitiv/tensor/ops/matmul.h"

namespace primitiv::ops {
namespace {

using plan::Product;

/// Its windows read the same cells in ascending order.
Product depthwise_product(Product::Form form, const Shape &images, const Windows &windows) {
  Product product{form, 0, 1, 0, {images[2], 1}, {}, {}, {windows[0], windows[1]}, images[2], {}};
  for (plan::Window &window : product.windows) {
    window.origin += static_cast<i32>(window.taps - 1) * std::min(window.step, 0);
    window.step = std::abs(window.step);
  }
  product.m = product.pixels() * images.batch();
  product.k = windows[0].taps * windows[1].taps;
  if (form == Product::Form::DEPTHWISE_GRADIENT) std::swap(product.m, product.k);
  return product;
}

/// Kernels with their taps in that order, and back.
Tensor ascending(Tensor kernels, const Windows &windows) {
  for (const u32 axis : {0, 1}) {
    if (windows[axis].step < 0) kernels = flip(kernels, axis);
  }
  return kernels;
}

/// As the backend's. A trace has no rule for these instructions.
u32 parts_of(const Product &product, const Tensor &images) {
  if (detail::Trace::is_on() || !is_channels_last(images)) return 0;
  return detail::TensorInternals::runtime(images.device())->backend().depthwise_parts(product);
}

}  // namespace

Tensor convolve_depthwise(const Tensor &x, const Tensor &w, const Windows &windows) {
  const Product product = depthwise_product(Product::Form::DEPTHWISE, x.shape(), windows);
  if (parts_of(product, x) == 0) return {};
  const Tensor kernels = dense(channels_to_dim0(swap_axes(ascending(w, windows), 2, 3)));
  const Shape shape({product.channels, windows[0].output, windows[1].output}, x.shape().batch());
  return channels_to_dim2(record_product(shape, product, dense(channels_to_dim0(x)), kernels));
}

Tensor convolve_depthwise_kernel_gradient(const Tensor &x, const Tensor &gy, const Windows &windows) {
  const Product product = depthwise_product(Product::Form::DEPTHWISE_GRADIENT, x.shape(), windows);
  const u32 parts = x.shape().batch() == gy.shape().batch() ? parts_of(product, x) : 0;
  if (parts == 0) return {};
  const Shape shape({product.channels, windows[0].taps, windows[1].taps}, parts);
  const Tensor sums = record_product(shape, product, dense(channels_to_dim0(x)), dense(channels_to_dim0(gy)));
  return ascending(swap_axes(channels_to_dim2(sum(sums, BATCH)), 2, 3), windows);
}

}  // namespace primitiv::ops
