// Convolutions over one, two or three dims, which come before the channels: {X0, C}, {X0, X1, C} or {X0, X1, X2, C}.
#pragma once

#include <array>
#include <cstdint>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// A number for each of an image's dims, or one for all.
struct Sides {
  Sides(std::uint32_t all) : sizes{all, all, all}, count(1) {}
  Sides(std::uint32_t dim0, std::uint32_t dim1) : sizes{dim0, dim1, 0}, count(2) {}
  Sides(std::uint32_t dim0, std::uint32_t dim1, std::uint32_t dim2) : sizes{dim0, dim1, dim2}, count(3) {}

  std::array<std::uint32_t, 3> sizes;
  std::uint32_t count;
};

/// The padding that gives X / stride outputs, rounded up. An odd cell of it goes at the end.
inline constexpr std::uint32_t SAME = ~std::uint32_t{0};

struct ConvolutionOptions {
  Sides stride = 1, padding = 0, dilation = 1;
  std::uint32_t groups = 1;  ///< Inputs and outputs are cut into so many runs of channels, which convolve separately.
  Sides output_padding = 0;  ///< Of a transposed convolution: further cells at the end, fewer than the stride.
};

/// Images {X..., C} and kernels {K..., C / groups, M}, which are flipped on each of those dims, give {Y..., M}, where
/// Y = (X + 2 padding - (K - 1) dilation - 1) / stride + 1. These throw if a depth is too large, the channels do not
/// fit the groups, a stride or dilation is 0, or the dilated kernel exceeds the padded image. Kernels may have a batch
/// only without groups, and over one or two dims.
template <NodeOrTensor Var>
Var conv1d(const Var &x, const Var &w, const ConvolutionOptions &options = {});
template <NodeOrTensor Var>
Var conv2d(const Var &x, const Var &w, const ConvolutionOptions &options = {});
template <NodeOrTensor Var>
Var conv3d(const Var &x, const Var &w, const ConvolutionOptions &options = {});

/// Their transposes: {X..., M} gives {Y..., C}, where Y = (X - 1) stride + (K - 1) dilation + 1 - 2 padding +
/// output_padding. They throw likewise, and if the padding is SAME or leaves nothing.
template <NodeOrTensor Var>
Var conv_transpose1d(const Var &x, const Var &w, const ConvolutionOptions &options = {});
template <NodeOrTensor Var>
Var conv_transpose2d(const Var &x, const Var &w, const ConvolutionOptions &options = {});
template <NodeOrTensor Var>
Var conv_transpose3d(const Var &x, const Var &w, const ConvolutionOptions &options = {});

/// `conv2d` with a number for each setting and dim, and one group.
template <NodeOrTensor Var>
Var conv2d(const Var &x, const Var &w, std::uint32_t padding0, std::uint32_t padding1, std::uint32_t stride0,
           std::uint32_t stride1, std::uint32_t dilation0, std::uint32_t dilation1);

/// `conv_transpose2d` likewise. The extras are its output padding.
template <NodeOrTensor Var>
Var conv_transpose2d(const Var &x, const Var &w, std::uint32_t padding0, std::uint32_t padding1, std::uint32_t stride0,
                     std::uint32_t stride1, std::uint32_t dilation0, std::uint32_t dilation1, std::uint32_t extra0 = 0,
                     std::uint32_t extra1 = 0);

}  // namespace primitiv::functions
