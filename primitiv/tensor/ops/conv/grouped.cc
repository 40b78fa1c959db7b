// Each group is a product of its own. With one input channel for each, they are one sum of shifted images instead,
// unless the backend has an instruction for that.
#include "primitiv/tensor/ops/conv/grouped.h"

#include "primitiv/functions/windows.h"
#include "primitiv/tensor/ops/conv/channel_rows.h"
#include "primitiv/tensor/ops/conv/depthwise.h"
#include "primitiv/tensor/ops/conv/strided_conv_gradient.h"
#include "primitiv/tensor/ops/matmul.h"

namespace primitiv::detail {
namespace {

using ops::Windows;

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
        padded_(ops::dense(framed(planes_.of(images), margin_of(windows[0]), margin_of(windows[1]), 0))) {}

  u32 taps() const { return windows_[0].taps * windows_[1].taps; }

  Tensor at(u32 tap) const {
    const auto &[w0, w1] = windows_;
    const u32 inner = planes_.inner, line = inner * padded_.shape()[1], plane = padded_.shape().volume();
    ops::Strides strides{1, w0.stride * inner, w1.stride * line, plane};
    strides[BATCH] = plane * shape_[3];
    const u32 x = margin_of(w0) + w0.origin + tap % w0.taps * w0.step;
    const u32 y = margin_of(w1) + w1.origin + tap / w0.taps * w1.step;
    return ops::strided(padded_, shape_, strides, x * inner + y * line);
  }

  /// A number for each channel, or images of the outputs' shape, to meet those views; and back.
  Tensor channels(const Tensor &x) const { return ops::reshape(x, {shape_[0], 1, 1, shape_[3]}); }
  Tensor outputs(const Tensor &y) const { return planes_.layout.reshape(y, shape_); }
  Tensor restore(const Tensor &y) const { return planes_.layout.restore(y, outputs_); }

 private:
  Windows windows_;
  Planes planes_;
  Shape outputs_, shape_;
  Tensor padded_;
};

Tensor depthwise(const Tensor &x, const Tensor &w, const Windows &windows) {
  if (Tensor y = ops::convolve_depthwise(x, w, windows); y.valid()) return y;
  const ShiftedImages shifted(x, windows);
  const Tensor by_tap = ops::dense(ops::swap_axes(ops::reshape(w, {shifted.taps(), w.shape()[3]}), 0, 1));
  Tensor sum;
  for (u32 tap = 0; tap < shifted.taps(); ++tap) {
    const Tensor term = ops::mul(shifted.at(tap), shifted.channels(ops::slice(by_tap, 1, tap, tap + 1)));
    sum = sum.valid() ? ops::add(sum, term) : term;
  }
  return shifted.restore(sum);
}

Tensor depthwise_image_gradient(const Tensor &gy, const Tensor &w, const Windows &windows, Type type) {
  std::vector<Tensor> parts;
  for (const ops::StridePhase &r1 : ops::stride_phases(windows[1])) {
    for (const ops::StridePhase &r0 : ops::stride_phases(windows[0])) {
      const Shape shape = gy.shape().resize_dim(0, r0.window.output).resize_dim(1, r1.window.output);
      const bool is_unread = r0.window.taps == 0 || r1.window.taps == 0;
      parts.push_back(is_unread ? ops::constant(gy.device(), shape, 0)
                                : depthwise(gy, ops::taps_of(w, r0, r1), {r0.window, r1.window}));
    }
  }
  return ops::interleave_phases(parts, windows, !ops::is_channels_last(gy), type);
}

Tensor depthwise_kernel_gradient(const Tensor &x, const Tensor &gy, const Windows &windows) {
  if (Tensor gw = ops::convolve_depthwise_kernel_gradient(x, gy, windows); gw.valid()) return gw;
  const ShiftedImages shifted(x, windows);
  const Tensor outputs = shifted.outputs(gy);
  std::vector<Tensor> sums;
  for (u32 tap = 0; tap < shifted.taps(); ++tap) {
    const Tensor products = shifted.restore(ops::mul(shifted.at(tap), outputs));
    const ChannelRows rows(products, 2);
    sums.push_back(ops::sum(rows.sum_each(rows.of(products)), BATCH));
  }
  return ops::reshape(ops::concat(sums, 0), {windows[0].taps, windows[1].taps, 1, gy.shape()[2]});
}

/// Each channel as many times in a row as makes `channels` of them.
Tensor repeated(const Tensor &x, u32 channels) {
  const Shape shape = x.shape(), single({shape[0], shape[1], 1, shape[2]}, shape.batch());
  if (shape[2] == channels) return x;
  return ops::reshape(ops::expand(ops::reshape(x, single), single.resize_dim(2, channels / shape[2])),
                      shape.resize_dim(2, channels));
}

/// `convolve` of each group's images and of its share of `other` along `axis`, joined along `joined`.
template <typename Convolve>
Tensor by_group(u32 groups, const Tensor &images, const Tensor &other, u32 axis, u32 joined, const Convolve &convolve) {
  if (groups == 1) return convolve(images, other);
  std::vector<Tensor> parts;
  for (u32 group = 0; group < groups; ++group) {
    const auto share = [&](const Tensor &x, u32 along) {
      const u32 size = x.shape()[along] / groups;
      return ops::slice(x, along, group * size, (group + 1) * size);
    };
    parts.push_back(convolve(share(images, 2), share(other, axis)));
  }
  return ops::concat(parts, joined);
}

}  // namespace

Tensor GroupedConvolution::forward(const Tensor &x, const Tensor &w) const {
  if (groups > 1 && w.shape()[2] == 1)
    return depthwise(repeated(ops::factor(x), w.shape()[3]), ops::factor(w), windows);
  return by_group(groups, x, w, 3, 2, [&](const Tensor &a, const Tensor &b) { return ops::convolve(a, b, windows); });
}

Tensor GroupedConvolution::image_gradient(const Tensor &gy, const Tensor &w, Type type) const {
  if (groups == 1 || w.shape()[2] > 1) {
    return by_group(groups, gy, w, 3, 2, [&](const Tensor &a, const Tensor &b) {
      return ops::convolve_image_gradient(a, b, windows, type);
    });
  }
  const u32 copies = w.shape()[3] / groups;
  Tensor all = depthwise_image_gradient(ops::factor(gy), ops::factor(w), windows, copies == 1 ? type : Type::F32);
  if (copies == 1) return all;
  const Shape shape = all.shape().resize_dim(2, groups);
  return ops::reshape(ops::sum(ops::reshape(all, shape.resize_dim(2, copies).resize_dim(3, groups)), 2), shape);
}

Tensor GroupedConvolution::kernel_gradient(const Tensor &x, const Tensor &gy, bool shared) const {
  if (groups > 1 && x.shape()[2] == groups)
    return depthwise_kernel_gradient(repeated(ops::factor(x), gy.shape()[2]), ops::factor(gy), windows);
  return by_group(groups, x, gy, 2, 3, [&](const Tensor &a, const Tensor &b) {
    return ops::convolve_kernel_gradient(a, b, windows, shared);
  });
}

}  // namespace primitiv::detail
