#include "primitiv/tensor/ops/conv/depthwise.h"

#include "primitiv/tensor/ops/conv/channel_rows.h"
#include "primitiv/tensor/ops/conv/planes.h"
#include "primitiv/tensor/ops/conv/strided_conv_gradient.h"
#include "primitiv/tensor/ops/fused_kernels.h"
#include "primitiv/tensor/ops/matmul.h"

namespace primitiv::ops {
namespace {

using plan::Product;

/// Its windows read the same cells in ascending order.
Product depthwise_product(Product::Form form, const Shape &images, const Windows &windows) {
  Product product{form, 0, 1, 0, {images[2], 1}, {}, {}, {windows[0], windows[1], plan::UNIT_WINDOW}, images[2], {}};
  for (plan::Window &window : product.windows) {
    window.origin += static_cast<i32>(window.taps - 1) * std::min(window.step, 0);
    window.step = std::abs(window.step);
  }
  product.m = product.pixels() * images.batch();
  product.k = windows[0].taps * windows[1].taps;
  if (form == Product::Form::DEPTHWISE_GRADIENT) std::swap(product.m, product.k);
  return product;
}

/// Whether the images go to the fused kernel. Planar ones are transposed for it, except where the composed form is
/// faster than that, which is on a GPU with few taps.
bool takes_fused_kernel(const Tensor &x, const Product &product) {
  constexpr u32 FEW_TAPS = 9;
  const bool has_many_taps = product.windows[0].taps * product.windows[1].taps > FEW_TAPS;
  return (is_channels_last(x) || has_many_taps || x.device().type() == DeviceType::EIGEN) &&
         has_fused_kernel(x.device(), product);
}

/// Kernels with their taps in that order, and back.
Tensor ascending(Tensor kernels, const Windows &windows) {
  for (const u32 axis : {0, 1}) {
    if (windows[axis].step < 0) kernels = flip(kernels, axis);
  }
  return kernels;
}

/// How far a window reads beyond either end of its axis.
u32 margin_of(const plan::Window &w) {
  const std::int64_t reach = (w.taps - std::int64_t{1}) * w.step, last = (w.output - std::int64_t{1}) * w.stride;
  const std::int64_t lowest = w.origin + std::min<std::int64_t>(reach, 0);
  const std::int64_t highest = w.origin + last + std::max<std::int64_t>(reach, 0);
  return static_cast<u32>(std::max<std::int64_t>({0, -lowest, highest + 1 - w.input}));
}

/// What each tap reads for all outputs, as {inner, Y0, Y1, planes} in the order of the images' memory.
class ShiftedImages {
 public:
  ShiftedImages(const Tensor &images, const Windows &windows)
      : windows_(windows),
        planes_(images),
        outputs_({windows[0].output, windows[1].output, images.shape()[2]}, images.shape().batch()),
        shape_({planes_.inner, outputs_[0], outputs_[1], outputs_[2] / planes_.inner}, outputs_.batch()),
        padded_(dense(framed(planes_.of(images), margin_of(windows[0]), margin_of(windows[1]), 0))) {}

  u32 taps() const { return windows_[0].taps * windows_[1].taps; }

  Tensor at(u32 tap) const {
    const auto &[w0, w1] = windows_;
    const u32 inner = planes_.inner, line = inner * padded_.shape()[1], plane = padded_.shape().volume();
    Strides strides{1, w0.stride * inner, w1.stride * line, plane};
    strides[BATCH] = plane * shape_[3];
    const u32 x = margin_of(w0) + w0.origin + tap % w0.taps * w0.step;
    const u32 y = margin_of(w1) + w1.origin + tap / w0.taps * w1.step;
    return strided(padded_, shape_, strides, x * inner + y * line);
  }

  /// A number for each channel, or images of the outputs' shape, to meet those views; and back.
  Tensor channels(const Tensor &x) const { return reshape(x, {shape_[0], 1, 1, shape_[3]}); }
  Tensor outputs(const Tensor &y) const { return planes_.layout.reshape(y, shape_); }
  Tensor restore(const Tensor &y) const { return planes_.layout.restore(y, outputs_); }

 private:
  Windows windows_;
  Planes planes_;
  Shape outputs_, shape_;
  Tensor padded_;
};

Tensor composed(const Tensor &x, const Tensor &w, const Windows &windows) {
  const ShiftedImages shifted(x, windows);
  const Tensor by_tap = dense(swap_axes(reshape(w, {shifted.taps(), w.shape()[3]}), 0, 1));
  Tensor sum;
  for (u32 tap = 0; tap < shifted.taps(); ++tap) {
    const Tensor term = mul(shifted.at(tap), shifted.channels(slice(by_tap, 1, tap, tap + 1)));
    sum = sum.valid() ? add(sum, term) : term;
  }
  return shifted.restore(sum);
}

Tensor composed_kernel_gradient(const Tensor &x, const Tensor &gy, const Windows &windows) {
  const ShiftedImages shifted(x, windows);
  const Tensor outputs = shifted.outputs(gy);
  std::vector<Tensor> sums;
  for (u32 tap = 0; tap < shifted.taps(); ++tap) {
    const Tensor products = shifted.restore(mul(shifted.at(tap), outputs));
    const ChannelRows rows(products, 2);
    sums.push_back(sum(rows.sum_each(rows.of(products)), BATCH));
  }
  return reshape(concat(sums, 0), {windows[0].taps, windows[1].taps, 1, gy.shape()[2]});
}

}  // namespace

bool suits_depthwise(const Device &device, const Shape &images, const Windows &windows) {
  constexpr u32 LONGEST_COMPOSED_ROW = 16;
  return windows[0].taps <= LONGEST_COMPOSED_ROW ||
         has_fused_kernel(device, depthwise_product(Product::Form::DEPTHWISE, images, windows));
}

Tensor convolve_depthwise(const Tensor &x, const Tensor &w, const Windows &windows) {
  const Product product = depthwise_product(Product::Form::DEPTHWISE, x.shape(), windows);
  if (!takes_fused_kernel(x, product)) return composed(x, w, windows);
  const Tensor kernels = dense(channels_to_dim0(swap_axes(ascending(w, windows), 2, 3)));
  const Shape shape({product.channels, windows[0].output, windows[1].output}, x.shape().batch());
  return channels_to_dim2(record_product(shape, product, dense(channels_to_dim0(x)), kernels));
}

Tensor depthwise_image_gradient(const Tensor &gy, const Tensor &w, const Windows &windows, Type type) {
  std::vector<Tensor> parts;
  for (const std::vector<StridePhase> &phases : stride_phases(windows)) {
    parts.push_back(reads_nothing(phases)
                        ? constant(gy.device(), with_outputs(gy.shape(), phases), 0)
                        : convolve_depthwise(gy, taps_of(w, phases), {phases[0].window, phases[1].window}));
  }
  return interleave_phases(parts, windows, std::ranges::none_of(parts, is_channels_last), type);
}

Tensor depthwise_kernel_gradient(const Tensor &x, const Tensor &gy, const Windows &windows) {
  const Product product = depthwise_product(Product::Form::DEPTHWISE_GRADIENT, x.shape(), windows);
  if (x.shape().batch() != gy.shape().batch() || !takes_fused_kernel(x, product))
    return composed_kernel_gradient(x, gy, windows);
  const u32 parts = detail::TensorInternals::runtime(x.device())->backend().depthwise_parts(product);
  const Shape shape({product.channels, windows[0].taps, windows[1].taps}, parts);
  const Tensor sums = record_product(shape, product, dense(channels_to_dim0(x)), dense(channels_to_dim0(gy)));
  return ascending(swap_axes(channels_to_dim2(sum(sums, BATCH)), 2, 3), windows);
}

}  // namespace primitiv::ops
