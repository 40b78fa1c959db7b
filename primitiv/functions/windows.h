// Turns the sizes that a convolution or a pooling is given into windows, and checks them.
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

}  // namespace primitiv::detail
