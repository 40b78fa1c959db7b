// Convolutional layers and their transposes, over one, two or three dims. Their parameters are made as layers.h says.
#pragma once

#include "primitiv/functions/convolution.h"
#include "primitiv/model/model.h"

namespace primitiv {
namespace nn {

/// The settings of a convolutional layer.
struct ConvOptions {
  functions::Sides stride = 1;    ///< The step between two positions of the kernel.
  functions::Sides padding = 0;   ///< The zeros on each side of the image, or `functions::SAME`.
  functions::Sides dilation = 1;  ///< The step between two elements of the kernel.
  bool bias = true;               ///< Whether a bias is added to each output channel.
  std::uint32_t groups = 1;       ///< The channels are cut into this many groups, which are convolved separately.
  /// For a transposed layer: further cells at the end, fewer than the stride.
  functions::Sides output_padding = 0;
};

}  // namespace nn

namespace detail {

/// The members that `nn::Conv2d` and the other convolutional layers share.
class PRIMITIV_API ConvolutionLayer : public Model {
 public:
  /// Convolves `x` {X..., inputs} and adds the bias, which gives {Y..., outputs}. Throws if `x` does not fit the
  /// kernel.
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  /// The kernels: {K..., inputs / groups, outputs}, or for a transposed layer {K..., outputs / groups, inputs}.
  Parameter weight;
  Parameter bias;  ///< {outputs}, or invalid if the layer has no bias.

 protected:
  /// For a layer over `rank` dims.
  ConvolutionLayer(std::uint32_t rank, bool is_transposed, std::uint32_t inputs, std::uint32_t outputs,
                   functions::Sides kernel, const nn::ConvOptions &options);

 private:
  std::uint32_t rank_;
  bool is_transposed_;
  functions::ConvolutionOptions options_;
};

/// A convolutional layer over RANK dims. Use it under a name such as `nn::Conv2d`.
template <std::uint32_t RANK, bool IS_TRANSPOSED>
class ConvolutionOfRank : public ConvolutionLayer {
 public:
  /// A layer from `inputs` to `outputs` channels. Throws on a size, stride or dilation of 0, on a setting with neither
  /// one number nor one for each dim, or unless the groups divide the inputs and the outputs.
  ConvolutionOfRank(std::uint32_t inputs, std::uint32_t outputs, functions::Sides kernel,
                    const nn::ConvOptions &options = {})
      : ConvolutionLayer(RANK, IS_TRANSPOSED, inputs, outputs, kernel, options) {}
};

}  // namespace detail

namespace nn {

/// `functions::conv1d` as a layer: {X, inputs} gives {Y, outputs}.
using Conv1d = detail::ConvolutionOfRank<1, false>;
/// `functions::conv2d` as a layer: {X0, X1, inputs} gives {Y0, Y1, outputs}. For example, `Conv2d(3, 64, 7, {.stride =
/// 2, .padding = 3})`.
using Conv2d = detail::ConvolutionOfRank<2, false>;
/// `functions::conv3d` as a layer: {X0, X1, X2, inputs} gives {Y0, Y1, Y2, outputs}.
using Conv3d = detail::ConvolutionOfRank<3, false>;
/// `functions::conv_transpose1d` as a layer: {X, inputs} gives {Y, outputs}.
using ConvTranspose1d = detail::ConvolutionOfRank<1, true>;
/// `functions::conv_transpose2d` as a layer: {X0, X1, inputs} gives {Y0, Y1, outputs}.
using ConvTranspose2d = detail::ConvolutionOfRank<2, true>;
/// `functions::conv_transpose3d` as a layer: {X0, X1, X2, inputs} gives {Y0, Y1, Y2, outputs}.
using ConvTranspose3d = detail::ConvolutionOfRank<3, true>;

}  // namespace nn
}  // namespace primitiv
