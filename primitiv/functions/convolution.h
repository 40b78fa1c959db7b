// Convolutions over one, two or three dims, which come before the channels: {X0, C}, {X0, X1, C} or {X0, X1, X2, C}.
#pragma once

#include <array>
#include <cstdint>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// A kernel size, stride, padding or dilation: one number for all of an image's dims, or one for each.
struct Sides {
  /// From one number, or from two or three in braces, as in `.stride = {2, 1}`.
  Sides(std::uint32_t all) : sizes{all, all, all}, count(1) {}
  Sides(std::uint32_t dim0, std::uint32_t dim1) : sizes{dim0, dim1, 0}, count(2) {}
  Sides(std::uint32_t dim0, std::uint32_t dim1, std::uint32_t dim2) : sizes{dim0, dim1, dim2}, count(3) {}

  std::array<std::uint32_t, 3> sizes;  ///< The number for each dim, dim 0 first.
  std::uint32_t count;                 ///< How many numbers were given.
};

/// The padding that gives X / stride outputs, rounded up. An odd cell of it goes at the end.
inline constexpr std::uint32_t SAME = ~std::uint32_t{0};

/// The settings of a convolution or a transposed convolution.
struct ConvolutionOptions {
  Sides stride = 1;    ///< The step between two positions of the kernel.
  Sides padding = 0;   ///< The zeros on each side of the image, or SAME.
  Sides dilation = 1;  ///< The step between two elements of the kernel.
  /// The inputs and the outputs are cut into this many groups of channels, which are convolved separately.
  std::uint32_t groups = 1;
  Sides output_padding = 0;  ///< For a transposed convolution: further cells at the end, fewer than the stride.
};

/// Convolves sequences {X, C} with kernels {K, C / groups, M}, and gives {Y, M}. See `conv2d` for Y and the errors.
template <NodeOrTensor Var>
PRIMITIV_API Var conv1d(const Var &x, const Var &w, const ConvolutionOptions &options = {});
PRIMITIV_REFUSE_MIXING(conv1d, ConvolutionOptions);
/// Convolves images {X0, X1, C} with kernels {K0, K1, C / groups, M}, which are flipped on both dims. It gives {Y0, Y1,
/// M}, where Y = (X + 2 padding - (K - 1) dilation - 1) / stride + 1. Throws if a depth is too large, the channels do
/// not fit the groups, a stride or dilation is 0, or the dilated kernel exceeds the padded image. The kernels may have
/// a batch only without groups.
template <NodeOrTensor Var>
PRIMITIV_API Var conv2d(const Var &x, const Var &w, const ConvolutionOptions &options = {});
/// As `conv2d`, for volumes {X0, X1, X2, C} and kernels {K0, K1, K2, C / groups, M}.
template <NodeOrTensor Var>
PRIMITIV_API Var conv3d(const Var &x, const Var &w, const ConvolutionOptions &options = {});
PRIMITIV_REFUSE_MIXING(conv3d, ConvolutionOptions);

/// The transpose of `conv1d`: {X, M} gives {Y, C}. See `conv_transpose2d` for Y and the errors.
template <NodeOrTensor Var>
PRIMITIV_API Var conv_transpose1d(const Var &x, const Var &w, const ConvolutionOptions &options = {});
PRIMITIV_REFUSE_MIXING(conv_transpose1d, ConvolutionOptions);
/// The transpose of `conv2d`: {X0, X1, M} gives {Y0, Y1, C}, where Y = (X - 1) stride + (K - 1) dilation + 1 - 2
/// padding + output_padding. Throws as `conv2d` does, and if the padding is SAME or leaves nothing.
template <NodeOrTensor Var>
PRIMITIV_API Var conv_transpose2d(const Var &x, const Var &w, const ConvolutionOptions &options = {});
/// The transpose of `conv3d`, by the rules of `conv_transpose2d`.
template <NodeOrTensor Var>
PRIMITIV_API Var conv_transpose3d(const Var &x, const Var &w, const ConvolutionOptions &options = {});
PRIMITIV_REFUSE_MIXING(conv_transpose3d, ConvolutionOptions);

/// `conv2d` with a number for each setting and dim, and one group.
template <NodeOrTensor Var>
PRIMITIV_API Var conv2d(const Var &x, const Var &w, std::uint32_t padding0, std::uint32_t padding1,
                        std::uint32_t stride0, std::uint32_t stride1, std::uint32_t dilation0, std::uint32_t dilation1);
PRIMITIV_REFUSE_MIXING(conv2d, ConvolutionOptions);

/// `conv_transpose2d` with a number for each setting and dim, and one group. The extras are its output padding.
template <NodeOrTensor Var>
PRIMITIV_API Var conv_transpose2d(const Var &x, const Var &w, std::uint32_t padding0, std::uint32_t padding1,
                                  std::uint32_t stride0, std::uint32_t stride1, std::uint32_t dilation0,
                                  std::uint32_t dilation1, std::uint32_t extra0 = 0, std::uint32_t extra1 = 0);
PRIMITIV_REFUSE_MIXING(conv_transpose2d, ConvolutionOptions);

}  // namespace primitiv::functions
