// Where the channels of images with any number of dims lie in memory.
#pragma once

#include "primitiv/tensor/internals.h"

namespace primitiv::ops {

/// Whether the channels, which are dim `rank`, vary faster in memory than the dims before them.
inline bool has_channels_last(const Tensor &images, u32 rank) {
  const Strides &strides = detail::TensorInternals::strides(images);
  return strides[rank] == 1 &&
         std::ranges::any_of(std::span(strides).first(rank), [](u32 stride) { return stride != 0; });
}

/// A view with dim `from` at `to`, and the dims between them moved by one.
inline Tensor move_dim(Tensor x, u32 from, u32 to) {
  for (; from < to; ++from) x = swap_axes(x, from, from + 1);
  for (; from > to; --from) x = swap_axes(x, from - 1, from);
  return x;
}

}  // namespace primitiv::ops
