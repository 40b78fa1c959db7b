// Convolution and its gradients, as products of patch matrices (implicit GEMM). Tensor cores take channels-last images.
#include "primitiv/tensor/ops/conv/strided_conv_gradient.h"
#include "primitiv/tensor/ops/matmul.h"
#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::ops {
namespace {

using plan::Product;
using Form = traced::Convolve::Form;

Product patch_product(Product::Form form, const Windows &windows, u32 channels) {
  Product product{};
  product.form = form;
  product.batches[0] = product.batches[1] = 1;
  std::ranges::copy(windows, product.windows);
  product.channels = channels;
  return product;
}

/// Whether factors `x` and `other` meet with the images channels-last, for a result of so many `channels`.
bool prefers_channels_last(const Tensor &x, const Tensor &other, u32 channels) {
  const u32 side = least_tensor_side(x, other);
  return side > 0 && (is_channels_last(x) || channels >= side);
}

/// Images or kernels as a dense [C, X0, X1, ...], whose channels fill whole vectors.
Tensor packed_channels_last(const Tensor &x) { return in_vectors(channels_to_dim0(x)); }

/// All axes but the first as one.
Tensor columns(const Tensor &x) { return reshape(x, {x.shape()[0], x.shape().size() / x.shape()[0]}); }

/// Whether each patch is one pixel, so that channels-last images are their own patch matrix.
bool is_pointwise(const Windows &windows) { return std::ranges::all_of(windows, &plan::Window::is_pointwise); }

/// `images` are `packed_channels_last`, and `kernels` is a matrix with a row for each channel of the result.
Tensor convolve_channels_last(const Tensor &images, const Tensor &kernels, const Windows &windows) {
  const Shape shape({kernels.shape()[0], windows[0].output, windows[1].output}, images.shape().batch());
  if (is_pointwise(windows)) return channels_to_dim2(reshape(matmul(kernels, columns(images)), shape));
  Product product = patch_product(Product::Form::PATCHES_AS_B, windows, images.shape()[0]);
  product.m = shape[0];
  product.n = shape.size() / shape[0];
  product.k = kernels.shape()[1];
  product.a = *as_matrix(kernels);
  return channels_to_dim2(record_product(shape, product, kernels, images));
}

Tensor convolve_planar(const Tensor &x, const Tensor &w, const Windows &windows) {
  const Shape sx = x.shape(), sw = w.shape();
  const Shape shape({windows[0].output, windows[1].output, sw[3]}, std::max(sx.batch(), sw.batch()));
  Product product = patch_product(Product::Form::CONVOLUTION, windows, sx[2]);
  product.n = sw[3];
  product.k = product.b.leading = sw.volume() / sw[3];
  product.m = product.pixels() * (shape.batch() / sw.batch());
  if (sw.has_batch()) {
    product.batches[0] = sw.batch();
    product.a.batch_strides[0] = sx.has_batch() ? sx.volume() : 0;
    product.b.batch_strides[0] = sw.volume();
  }
  return record_product(shape, product, dense(x), dense(w));
}

/// Kernels [K0, K1, C, M] as the matrix [C, (M, K0, K1)], with zeros up to M = `outputs`.
Tensor backward_matrix(const Tensor &w, u32 outputs) {
  const Tensor turned = swap_axes(swap_axes(w, 0, 2), 1, 3);
  return columns(dense(pad(turned, 1, 0, outputs - w.shape()[3], 0)));
}

/// Whether a strided gradient has so few channels that all its phases together fill one tile of a tensor core.
bool has_thin_phases(const Windows &windows, u32 channels, u32 tensor_side) {
  const auto is_undilated = [](const plan::Window &w) {
    return std::abs(w.step) == 1 && w.taps >= static_cast<u32>(w.stride);
  };
  const std::uint64_t count = std::uint64_t{1} * windows[0].stride * windows[1].stride;
  return count > 1 && count * channels <= 2 * tensor_side && std::ranges::all_of(windows, is_undilated);
}

/// Adds taps of zeros to an undilated axis of the kernels, until all its phases read through the same taps.
void even_out(Tensor &kernels, u32 axis, plan::Window &window) {
  const i32 stride = window.stride, wanted_origin = window.step > 0 ? 0 : stride - 1;
  const u32 before = ((window.origin - wanted_origin) * window.step % stride + stride) % stride;
  const u32 after = (stride - (before + window.taps) % stride) % stride;
  kernels = pad(kernels, axis, before, after, 0);
  window.origin -= static_cast<i32>(before) * window.step;
  window.taps += before + after;
}

/// The gradient of the images, for each pair of phases. The first axis's varies fastest.
std::vector<Tensor> parts_apart(const Tensor &gy, const Tensor &w, const Windows &windows, bool is_planar) {
  const u32 channels = w.shape()[2];
  const Tensor outputs = is_planar ? dense(gy) : packed_channels_last(gy);
  const Tensor kernels = is_planar ? dense(w) : channels_to_dim2(packed_channels_last(w));
  std::vector<Tensor> parts;
  for (const StridePhase &r1 : stride_phases(windows[1])) {
    for (const StridePhase &r0 : stride_phases(windows[0])) {
      const Windows own{r0.window, r1.window};
      if (own[0].taps == 0 || own[1].taps == 0) {
        parts.push_back(constant(w.device(), Shape({own[0].output, own[1].output, channels}, gy.shape().batch()), 0));
      } else if (is_planar) {
        parts.push_back(convolve_planar(outputs, swap_axes(taps_of(kernels, r0, r1), 2, 3), own));
      } else {
        const Tensor matrix = backward_matrix(taps_of(kernels, r0, r1), outputs.shape()[0]);
        parts.push_back(convolve_channels_last(outputs, slice(matrix, 0, 0, channels), own));
      }
    }
  }
  return parts;
}

/// The same as the channels of one convolution, which reads `gy` once for them all.
std::vector<Tensor> parts_together(const Tensor &gy, Tensor kernels, Windows windows) {
  for (const u32 axis : {0, 1}) even_out(kernels, axis, windows[axis]);
  const std::vector<StridePhase> all0 = stride_phases(windows[0]), all1 = stride_phases(windows[1]);
  const Tensor outputs = packed_channels_last(gy);
  std::vector<Tensor> matrices, parts;
  for (const StridePhase &r1 : all1) {
    for (const StridePhase &r0 : all0)
      matrices.push_back(backward_matrix(taps_of(kernels, r0, r1), outputs.shape()[0]));
  }
  const Tensor joined =
      convolve_channels_last(outputs, in_vectors(concat(matrices, 0)), {all0[0].window, all1[0].window});
  const u32 channels = kernels.shape()[2];
  for (u32 i = 0; i < matrices.size(); ++i) {
    const Tensor own = slice(joined, 2, i * channels, (i + 1) * channels);
    parts.push_back(
        slice(slice(own, 0, 0, all0[i % all0.size()].window.output), 1, 0, all1[i / all0.size()].window.output));
  }
  return parts;
}

Tensor kernel_gradient_channels_last(const Tensor &x, const Tensor &gy, const Windows &windows) {
  const Tensor images = packed_channels_last(x);
  const Tensor outputs = swap_axes(slice(columns(packed_channels_last(gy)), 0, 0, gy.shape()[2]), 0, 1);
  const Shape shape{images.shape()[0], windows[0].taps, windows[1].taps, gy.shape()[2]};
  Product product = patch_product(Product::Form::PATCHES_AS_A, windows, shape[0]);
  product.m = shape.size() / shape[3];
  product.n = shape[3];
  product.k = outputs.shape()[0];
  product.b = *as_matrix(outputs);
  const Tensor gradient = is_pointwise(windows) ? reshape(matmul(columns(images), outputs), shape)
                                                : record_product(shape, product, images, outputs);
  return channels_to_dim2(slice(gradient, 0, 0, x.shape()[2]));
}

}  // namespace

Tensor convolve(const Tensor &x, const Tensor &w, const Windows &windows) {
  if (is_tracing()) {
    return note_composed_call(traced::Convolve{Form::FORWARD, windows}, {x, w},
                              [&] { return convolve(x, w, windows); });
  }
  const Tensor images = factor(x), kernels = factor(w);
  const u32 outputs = w.shape()[3];
  if (w.shape().has_batch() || !prefers_channels_last(images, kernels, outputs))
    return convolve_planar(images, kernels, windows);
  const Tensor patches = packed_channels_last(kernels),
               transposed = reshape(patches, {patches.shape().size() / outputs, outputs});
  return convolve_channels_last(packed_channels_last(images), swap_axes(transposed, 0, 1), windows);
}

Tensor convolve_image_gradient(const Tensor &gy, const Tensor &w, const Windows &windows, Type type) {
  if (is_tracing()) {
    return note_composed_call(traced::Convolve{Form::IMAGE_GRADIENT, windows}, {gy, w},
                              [&] { return convolve_image_gradient(gy, w, windows, type); });
  }
  const Shape sw = w.shape();
  const Tensor rounded_gy = factor(gy), rounded_w = factor(w);
  const bool is_planar = sw.has_batch() || !prefers_channels_last(rounded_gy, rounded_w, sw[2]);
  const std::vector<Tensor> parts =
      !is_planar && has_thin_phases(windows, sw[2], least_tensor_side(rounded_gy, rounded_w))
          ? parts_together(rounded_gy, rounded_w, windows)
          : parts_apart(rounded_gy, rounded_w, windows, is_planar);

  return interleave_phases(parts, windows, is_planar, type);
}

Tensor convolve_kernel_gradient(const Tensor &x, const Tensor &gy, const Windows &windows, bool shared) {
  if (is_tracing()) {
    return note_composed_call(traced::Convolve{Form::KERNEL_GRADIENT, windows}, {x, gy},
                              [&] { return convolve_kernel_gradient(x, gy, windows, shared); });
  }
  const Shape sx = x.shape(), sy = gy.shape();
  const Tensor images = shared ? expand(factor(x), sx.resize_batch(sy.batch())) : factor(x), outputs = factor(gy);
  if (shared && prefers_channels_last(images, outputs, sy[2]))
    return kernel_gradient_channels_last(images, outputs, windows);
  const Shape shape({windows[0].taps, windows[1].taps, sx[2], sy[2]}, shared ? 1 : sy.batch());
  Product product = patch_product(Product::Form::KERNEL_GRADIENT, windows, sx[2]);
  product.n = sy[2];
  product.m = shape.volume() / sy[2];
  product.k = product.pixels() * (sy.batch() / shape.batch());
  if (shape.has_batch()) {
    product.batches[0] = shape.batch();
    product.a.batch_strides[0] = sx.has_batch() ? sx.volume() : 0;
    product.b.batch_strides[0] = sy.volume();
  }
  return record_product(shape, product, dense(images), dense(outputs));
}

}  // namespace primitiv::ops
