#include "primitiv/tensor/ops/conv/strided_conv_gradient.h"

#include <numeric>

#include "primitiv/tensor/internals.h"

namespace primitiv::ops {

using detail::TensorInternals;

std::vector<StridePhase> stride_phases(const plan::Window &forward) {
  const std::int64_t stride = forward.stride, step = forward.step, period = stride / std::gcd(stride, step);
  std::vector<StridePhase> all;
  for (u32 first = 0; first < std::min<u32>(forward.input, forward.stride); ++first) {
    const auto distance = [&](u32 tap) { return std::int64_t{first} - forward.origin - tap * step; };
    u32 tap = 0;
    while (tap < forward.taps && distance(tap) % stride != 0) ++tap;
    all.push_back({first,
                   tap,
                   static_cast<u32>(period),
                   {forward.output, static_cast<u32>((forward.input - first - 1) / stride + 1),
                    static_cast<u32>((forward.taps - tap + period - 1) / period),
                    static_cast<i32>(distance(tap) / stride), 1, static_cast<i32>(-period * step / stride)}});
  }
  return all;
}

Tensor taps_of(const Tensor &w, const StridePhase &r0, const StridePhase &r1) {
  Strides strides = TensorInternals::strides(w);
  const u32 offset = TensorInternals::offset(w) + r0.first_tap * strides[0] + r1.first_tap * strides[1];
  strides[0] *= r0.period;
  strides[1] *= r1.period;
  const Shape shape = w.shape().resize_dim(0, r0.window.taps).resize_dim(1, r1.window.taps);
  return TensorInternals::make(w.device(), TensorInternals::value(w), shape, strides, offset);
}

Tensor interleave_phases(std::span<const Tensor> parts, const Windows &windows, bool is_planar, Type type) {
  const Shape shape = parts[0].shape().resize_dim(0, windows[0].input).resize_dim(1, windows[1].input);
  const Shape stored = is_planar ? shape : Shape({shape[2], shape[0], shape[1]}, shape.batch());
  const u32 x_axis = is_planar ? 0 : 1, y_axis = x_axis + 1;
  const Strides whole = dense_strides(stored);
  Strides spread = whole;
  spread[x_axis] *= windows[0].stride;
  spread[y_axis] *= windows[1].stride;
  std::vector<Piece> pieces;
  for (const StridePhase &r1 : stride_phases(windows[1])) {
    for (const StridePhase &r0 : stride_phases(windows[0])) {
      const Tensor part = cast(parts[pieces.size()], type);
      pieces.push_back(
          {is_planar ? part : channels_to_dim0(part), spread, r0.first * whole[x_axis] + r1.first * whole[y_axis]});
    }
  }
  const Tensor gradient = pieces.size() == 1 ? pieces[0].x : assemble(stored, pieces);
  return is_planar ? gradient : channels_to_dim2(gradient);
}

}  // namespace primitiv::ops
