// The geometry that convolution and pooling share.
#pragma once

#include <limits>

#include "primitiv/functions/define.h"

namespace primitiv::detail {

/// One image axis, read by taps in ascending order.
inline plan::Window window_over(const char *name, u32 input, u32 taps, u32 padding, u32 stride, u32 dilation) {
  constexpr std::uint64_t LIMIT = std::numeric_limits<ops::i32>::max();
  PRIMITIV_REQUIRE(taps > 0 && stride > 0 && dilation > 0,
                   "{}: the window, stride and dilation must be at least 1, got {}, {} and {}", name, taps, stride,
                   dilation);
  const std::uint64_t padded = input + 2ULL * padding, span = (taps - 1ULL) * dilation + 1;
  PRIMITIV_REQUIRE(span <= padded && padded <= LIMIT,
                   "{}: the window must fit the padded image, of at most {} cells a side, got {} cells in {}", name,
                   LIMIT, span, padded);
  return {input,
          static_cast<u32>((padded - span) / stride + 1),
          taps,
          -static_cast<ops::i32>(padding),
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
};

inline Pooling pooling(const char *name, const Shape &x, u32 window0, u32 window1, u32 padding0, u32 padding1,
                       u32 stride0, u32 stride1) {
  PRIMITIV_REQUIRE(x.depth() <= 3, "{}: the depth must be at most 3, got {}", name, x.to_string());
  const ops::Windows windows{window_over(name, x[0], window0, padding0, stride0, 1),
                             window_over(name, x[1], window1, padding1, stride1, 1)};
  return {windows, Shape({windows[0].output, windows[1].output, x[2]}, x.batch())};
}

/// Images {X0, X1, C} as a view {Y0, Y1, C * batch, taps 0, taps 1} of their windows, with `k` in the padding.
inline Tensor window_cells(const Tensor &x, const ops::Windows &windows, float k) {
  Tensor padded = x;
  for (const u32 axis : {0, 1}) padded = ops::pad(padded, axis, -windows[axis].origin, -windows[axis].origin, k);
  const u32 width = padded.shape()[0], plane = width * padded.shape()[1];
  const auto &[w0, w1] = windows;
  return ops::strided(padded, {w0.output, w1.output, padded.shape().size() / plane, w0.taps, w1.taps},
                      {static_cast<u32>(w0.stride), w1.stride * width, plane, 1, width});
}

/// Whether the windows cover each cell exactly once.
inline bool tiles(const ops::Windows &windows) {
  return std::ranges::all_of(windows, [](const plan::Window &w) {
    return w.origin == 0 && w.input == w.output * w.taps && (w.output == 1 || w.taps == static_cast<u32>(w.stride));
  });
}

/// The index code of each cell within its plane, as {X0, X1}.
inline Tensor cell_indices(Device &device, const ops::Windows &windows) {
  const Shape plane{windows[0].input, windows[1].input};
  return ops::reshape(ops::positions(device, {plane.size()}, 0), plane);
}

}  // namespace primitiv::detail
