#include "primitiv/tensor/ops/conv/implicit_gemm.h"

#include "primitiv/tensor/ops/conv/image_layout.h"
#include "primitiv/tensor/ops/matmul.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;
using plan::Product;
using plan::Window;

/// A product whose sides and operands are yet to be filled in, for images with so many channels in all.
Product patch_product(Product::Form form, const Convolution &c, u32 channels) {
  Product product{};
  product.form = form;
  product.batches[0] = 1;
  product.batches[1] = c.groups;
  std::ranges::fill(product.windows, plan::UNIT_WINDOW);
  std::ranges::copy(c.axes(), product.windows);
  product.channels = channels / c.groups;
  plan::Matrix &images = form == Product::Form::PATCHES_AS_B ? product.b : product.a;
  if (c.groups > 1)
    images.batch_strides[1] = product.channels * (product.has_planar_images() ? product.input_pixels() : 1);
  return product;
}

/// The given size of each window, followed by `channels`.
Shape sides_and(const Convolution &c, u32 Window::*size, u32 channels, u32 batch = 1) {
  Shape shape({}, batch);
  for (u32 axis = 0; axis < c.rank; ++axis) shape.update_dim(axis, c.windows[axis].*size);
  return shape.resize_dim(c.rank, channels);
}

/// The same with the channels first.
Shape channels_and(const Convolution &c, u32 channels, u32 Window::*size, u32 batch = 1) {
  Shape shape({channels}, batch);
  for (u32 axis = 0; axis < c.rank; ++axis) shape.update_dim(axis + 1, c.windows[axis].*size);
  return shape;
}

/// All axes but the first as one.
Tensor columns(const Tensor &x) { return reshape(x, {x.shape()[0], x.shape().size() / x.shape()[0]}); }

/// Whether each patch is one whole pixel, so that channels-last images are their own patch matrix.
bool is_pointwise(const Convolution &c) {
  return c.groups == 1 && std::ranges::all_of(c.axes(), &Window::is_pointwise);
}

/// Matrices [rows, columns, groups] as an operand.
plan::Matrix as_matrices(const Tensor &x) {
  plan::Matrix matrix = *as_matrix(x);
  matrix.batch_strides[1] = TensorInternals::strides(x)[2];
  return matrix;
}

}  // namespace

Tensor convolve_planar(const Convolution &c, const Tensor &x, const Tensor &w) {
  const Shape sx = x.shape(), sw = w.shape();
  const u32 outputs = sw[c.rank + 1];
  const Shape shape = sides_and(c, &Window::output, outputs, std::max(sx.batch(), sw.batch()));
  Product product = patch_product(Product::Form::CONVOLUTION, c, sx[c.rank]);
  product.n = outputs / c.groups;
  product.k = product.b.leading = sw.volume() / outputs;
  product.m = product.pixels() * (shape.batch() / sw.batch());
  if (c.groups > 1) product.b.batch_strides[1] = product.k * product.n;
  if (sw.has_batch()) {
    product.batches[0] = sw.batch();
    product.a.batch_strides[0] = sx.has_batch() ? sx.volume() : 0;
    product.b.batch_strides[0] = sw.volume();
  }
  return record_product(shape, product, dense(x), dense(w));
}

Tensor kernel_gradient_planar(const Convolution &c, const Tensor &x, const Tensor &gy, bool shared) {
  const Shape sx = x.shape(), sy = gy.shape();
  Product product = patch_product(Product::Form::KERNEL_GRADIENT, c, sx[c.rank]);
  const Shape shape =
      sides_and(c, &Window::taps, product.channels, shared ? 1 : sy.batch()).resize_dim(c.rank + 1, sy[c.rank]);
  product.n = sy[c.rank] / c.groups;
  product.m = product.taps() * product.channels;
  product.k = product.pixels() * (sy.batch() / shape.batch());
  if (c.groups > 1) product.b.batch_strides[1] = product.pixels() * product.n;
  if (shape.has_batch()) {
    product.batches[0] = shape.batch();
    product.a.batch_strides[0] = sx.has_batch() ? sx.volume() : 0;
    product.b.batch_strides[0] = sy.volume();
  }
  return record_product(shape, product, dense(x), dense(gy));
}

Tensor packed_channels_last(const Convolution &c, const Tensor &x) {
  const Tensor turned = move_dim(x, c.rank, 0);
  return c.groups == 1 ? in_vectors(turned) : dense(turned);
}

Tensor kernel_matrices(const Convolution &c, const Tensor &w, u32 packed_channels, bool along_k) {
  const u32 inputs = packed_channels / c.groups, outputs = w.shape()[c.rank + 1] / c.groups;
  const u32 depth = inputs * w.shape().lower_volume(c.rank);
  if (along_k) return swap_axes(reshape(packed_channels_last(c, w), {depth, outputs, c.groups}), 0, 1);
  const Tensor turned = move_dim(move_dim(w, c.rank, 0), c.rank + 1, 0);
  const Tensor padded = dense(pad(turned, 1, 0, inputs - turned.shape()[1], 0));
  return swap_axes(reshape(padded, {outputs, c.groups, depth}), 1, 2);
}

Tensor convolve_channels_last(const Convolution &c, const Tensor &packed, const Tensor &matrices) {
  const Shape shape = channels_and(c, matrices.shape()[0] * c.groups, &Window::output, packed.shape().batch());
  if (is_pointwise(c)) return move_dim(reshape(matmul(matrices, columns(packed)), shape), 0, c.rank);
  Product product = patch_product(Product::Form::PATCHES_AS_B, c, packed.shape()[0]);
  product.m = matrices.shape()[0];
  product.n = shape.size() / shape[0];
  product.k = matrices.shape()[1];
  product.a = as_matrices(matrices);
  return move_dim(record_product(shape, product, matrices, packed), 0, c.rank);
}

Tensor kernel_gradient_channels_last(const Convolution &c, const Tensor &x, const Tensor &gy) {
  const u32 outputs = gy.shape()[c.rank];
  const Tensor images = packed_channels_last(c, x), by_pixel = columns(packed_channels_last(c, gy));
  Product product = patch_product(Product::Form::PATCHES_AS_A, c, images.shape()[0]);
  const Shape shape = channels_and(c, product.channels, &Window::taps).resize_dim(c.rank + 1, outputs);
  product.m = product.channels * product.taps();
  product.n = outputs / c.groups;
  product.k = by_pixel.shape()[1];
  product.b = {1, by_pixel.shape()[0], {0, c.groups > 1 ? product.n : 0}};
  const Tensor gradient = is_pointwise(c)
                              ? reshape(matmul(columns(images), swap_axes(slice(by_pixel, 0, 0, outputs), 0, 1)), shape)
                              : record_product(shape, product, images, by_pixel);
  return move_dim(slice(gradient, 0, 0, x.shape()[c.rank] / c.groups), 0, c.rank);
}

}  // namespace primitiv::ops
