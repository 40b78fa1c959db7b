// Images as planes, and the windows over them as views. Pooling and depthwise convolutions are composed of these.
#pragma once

#include <algorithm>

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// Images as {inner, X0, X1} planes in the order of their memory: `inner` is the channels if they are channels-last,
/// and otherwise 1.
struct Planes {
  explicit Planes(const Tensor &images)
      : layout{is_channels_last(images)},
        inner(layout.is_channels_last ? images.shape()[2] : 1),
        count(images.shape()[2] / inner * images.shape().batch()) {}

  Tensor of(const Tensor &x) const { return layout.reshape(x, Shape({inner, x.shape()[0], x.shape()[1]}, count)); }
  /// For windows that tile the images: the shape in which each output meets the cells of its window.
  Shape outputs(const Windows &w) const { return {inner, 1, w[0].output, 1, w[1].output, count}; }

  ImageOrder layout;
  u32 inner, count;
};

/// Planes with a margin of `k` on each side, in one copy.
inline Tensor framed(const Tensor &planes, u32 margin0, u32 margin1, float k) {
  if (margin0 == 0 && margin1 == 0) return planes;
  const Shape inside = planes.shape();
  const Shape whole = inside.resize_dim(1, inside[1] + 2 * margin0).resize_dim(2, inside[2] + 2 * margin1);
  const Strides strides = dense_strides(whole);
  std::vector<Piece> pieces{{planes, strides, margin0 * strides[1] + margin1 * strides[2]}};
  const auto add_edge = [&](u32 size0, u32 size1, u32 start0, u32 start1) {
    if (size0 == 0 || size1 == 0) return;
    const Tensor edge = constant(planes.device(), inside.resize_dim(1, size0).resize_dim(2, size1), k);
    pieces.push_back({edge, strides, start0 * strides[1] + start1 * strides[2]});
  };
  for (const u32 start0 : {0U, margin0 + inside[1]}) add_edge(margin0, inside[2], start0, margin1);
  for (const u32 start1 : {0U, margin1 + inside[2]}) add_edge(whole[1], margin1, 0, start1);
  return assemble(whole, pieces);
}

/// The axes of `window_cells` that hold the taps.
inline constexpr u32 FIRST_TAP = 4, LAST_TAP = 5;

/// Planes as a view {inner, Y0, Y1, planes, taps 0, taps 1} of their windows, with `k` in the padding.
inline Tensor window_cells(const Tensor &planes, const Windows &windows, float k) {
  const auto &[w0, w1] = windows;
  const Tensor padded = framed(planes, -w0.origin, -w1.origin, k);
  const Shape shape = padded.shape();
  const u32 inner = shape[0], line = inner * shape[1];
  return strided(padded, {inner, w0.output, w1.output, shape.batch(), w0.taps, w1.taps},
                 {1, w0.stride * inner, w1.stride * line, shape.volume(), inner, line});
}

/// Whether the windows cover each cell exactly once.
inline bool tile_exactly(const Windows &windows) {
  return std::ranges::all_of(windows, [](const plan::Window &w) {
    return w.origin == 0 && w.input == w.output * w.taps && (w.output == 1 || w.taps == static_cast<u32>(w.stride));
  });
}

/// The index code of each cell within its plane, as {1, X0, X1}.
inline Tensor cell_indices(Device &device, const Windows &windows) {
  const Shape plane{1, windows[0].input, windows[1].input};
  return reshape(positions(device, {plane.size()}, 0), plane);
}

}  // namespace primitiv::ops
