// The geometry that convolution and pooling share.
#pragma once

#include <limits>

#include "primitiv/functions/convolution.h"
#include "primitiv/functions/define.h"

namespace primitiv::detail {

inline void check_sides(const char *name, const functions::Sides &sides, u32 rank) {
  PRIMITIV_REQUIRE(sides.count == 1 || sides.count == rank,
                   "{}: a size, stride, padding or dilation needs one number, or one for each of {} dim(s), got {}",
                   name, rank, sides.count);
}

/// One image axis, read by taps in ascending order.
inline plan::Window window_over(const char *name, u32 input, u32 taps, u32 padding, u32 stride, u32 dilation) {
  constexpr std::uint64_t LIMIT = std::numeric_limits<ops::i32>::max();
  PRIMITIV_REQUIRE(taps > 0 && stride > 0 && dilation > 0,
                   "{}: the window, stride and dilation must be at least 1, got {}, {} and {}", name, taps, stride,
                   dilation);
  const std::uint64_t span = (taps - 1ULL) * dilation + 1;
  const std::uint64_t padded = padding == functions::SAME
                                   ? std::max<std::uint64_t>(input, (input - 1) / stride * stride + span)
                                   : input + 2ULL * padding;
  PRIMITIV_REQUIRE(span <= padded && padded <= LIMIT,
                   "{}: the window must fit the padded image, of at most {} cells a side, got {} cells in {}", name,
                   LIMIT, span, padded);
  return {input,
          static_cast<u32>((padded - span) / stride + 1),
          taps,
          -static_cast<ops::i32>((padded - input) / 2),
          static_cast<ops::i32>(std::min<std::uint64_t>(stride, padded)),
          static_cast<ops::i32>(taps == 1 ? 1 : dilation)};
}

/// The same cells in descending order, as a flipped kernel reads them.
inline plan::Window flipped(plan::Window window) {
  window.origin += static_cast<ops::i32>(window.taps - 1) * window.step;
  window.step = -window.step;
  return window;
}

struct Pooling {
  ops::Windows windows;
  Shape result;
  Batching batching;
};

inline Pooling pooling(const char *name, const Shape &x, u32 window0, u32 window1, u32 padding0, u32 padding1,
                       u32 stride0, u32 stride1) {
  PRIMITIV_REQUIRE(x.depth() <= 3, "{}: the depth must be at most 3, got {}", name, x.to_string());
  PRIMITIV_REQUIRE(padding0 != functions::SAME && padding1 != functions::SAME,
                   "{}: the padding must be a number of cells; max_pool and avg_pool take SAME", name);
  const ops::Windows windows{window_over(name, x[0], window0, padding0, stride0, 1),
                             window_over(name, x[1], window1, padding1, stride1, 1)};
  return {windows, Shape({windows[0].output, windows[1].output, x[2]}, x.batch()),
          by_sample(window0, window1, padding0, padding1, stride0, stride1)};
}

/// Images as {inner, X0, X1} planes in the order of their memory: `inner` is the channels if they are interleaved, and
/// otherwise 1.
struct Planes {
  explicit Planes(const Tensor &images)
      : layout{ops::is_channels_last(images)},
        inner(layout.is_channels_last ? images.shape()[2] : 1),
        count(images.shape()[2] / inner * images.shape().batch()) {}

  Tensor of(const Tensor &x) const { return layout.reshape(x, Shape({inner, x.shape()[0], x.shape()[1]}, count)); }
  /// For windows that tile the images: the shapes in which a window's output meets its cells.
  Shape outputs(const ops::Windows &w) const { return {inner, 1, w[0].output, 1, w[1].output, count}; }
  Shape cells(const ops::Windows &w) const { return {inner, w[0].taps, w[0].output, w[1].taps, w[1].output, count}; }

  ops::ImageOrder layout;
  u32 inner, count;
};

/// Planes with a margin of `k` on each side, in one copy.
inline Tensor framed(const Tensor &planes, u32 margin0, u32 margin1, float k) {
  if (margin0 == 0 && margin1 == 0) return planes;
  const Shape inside = planes.shape();
  const Shape whole = inside.resize_dim(1, inside[1] + 2 * margin0).resize_dim(2, inside[2] + 2 * margin1);
  const ops::Strides strides = ops::dense_strides(whole);
  std::vector<ops::Piece> pieces{{planes, strides, margin0 * strides[1] + margin1 * strides[2]}};
  const auto add_edge = [&](u32 size0, u32 size1, u32 start0, u32 start1) {
    if (size0 == 0 || size1 == 0) return;
    const Tensor edge = ops::constant(planes.device(), inside.resize_dim(1, size0).resize_dim(2, size1), k);
    pieces.push_back({edge, strides, start0 * strides[1] + start1 * strides[2]});
  };
  for (const u32 start0 : {0U, margin0 + inside[1]}) add_edge(margin0, inside[2], start0, margin1);
  for (const u32 start1 : {0U, margin1 + inside[2]}) add_edge(whole[1], margin1, 0, start1);
  return ops::assemble(whole, pieces);
}

/// The axes of `window_cells` that hold the taps.
inline constexpr u32 FIRST_TAP = 4, LAST_TAP = 5;

/// Planes as a view {inner, Y0, Y1, planes, taps 0, taps 1} of their windows, with `k` in the padding.
inline Tensor window_cells(const Tensor &planes, const ops::Windows &windows, float k) {
  const auto &[w0, w1] = windows;
  const Tensor padded = framed(planes, -w0.origin, -w1.origin, k);
  const Shape shape = padded.shape();
  const u32 inner = shape[0], line = inner * shape[1];
  return ops::strided(padded, {inner, w0.output, w1.output, shape.batch(), w0.taps, w1.taps},
                      {1, w0.stride * inner, w1.stride * line, shape.volume(), inner, line});
}

/// Whether the windows cover each cell exactly once.
inline bool tiles(const ops::Windows &windows) {
  return std::ranges::all_of(windows, [](const plan::Window &w) {
    return w.origin == 0 && w.input == w.output * w.taps && (w.output == 1 || w.taps == static_cast<u32>(w.stride));
  });
}

/// The index code of each cell within its plane, as {1, X0, X1}.
inline Tensor cell_indices(Device &device, const ops::Windows &windows) {
  const Shape plane{1, windows[0].input, windows[1].input};
  return ops::reshape(ops::positions(device, {plane.size()}, 0), plane);
}

}  // namespace primitiv::detail
