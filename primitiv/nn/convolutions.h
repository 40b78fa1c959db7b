// Convolutional layers, with a bias for each channel. They are made and throw as those of layers.h.
#pragma once

#include "primitiv/functions/convolution.h"
#include "primitiv/model/model.h"

namespace primitiv {
namespace nn {

/// As `functions::ConvolutionOptions`.
struct ConvOptions {
  functions::Sides stride = 1, padding = 0, dilation = 1;
  bool bias = true;
  std::uint32_t groups = 1;
  functions::Sides output_padding = 0;
};

/// A number for each of an image's two dims, or one for both.
struct Size2d {
  Size2d(std::uint32_t both) : dim0(both), dim1(both) {}
  Size2d(std::uint32_t dim0, std::uint32_t dim1) : dim0(dim0), dim1(dim1) {}
  std::uint32_t dim0, dim1;
};

struct Conv2dOptions {
  Size2d stride = 1, padding = 0, dilation = 1;
  bool bias = true;
  std::uint32_t groups = 1;
};

}  // namespace nn

namespace detail {

class ConvolutionLayer : public Model {
 public:
  /// {X..., inputs} gives {Y..., outputs}.
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  /// {K..., inputs / groups, outputs}, or if transposed {K..., outputs / groups, inputs}; and {outputs}.
  Parameter weight, bias;

 protected:
  ConvolutionLayer(std::uint32_t rank, bool is_transposed, std::uint32_t inputs, std::uint32_t outputs,
                   functions::Sides kernel, const nn::ConvOptions &options);

 private:
  std::uint32_t rank_;
  bool is_transposed_;
  functions::ConvolutionOptions options_;
};

template <std::uint32_t RANK, bool IS_TRANSPOSED>
class ConvolutionOfRank : public ConvolutionLayer {
 public:
  ConvolutionOfRank(std::uint32_t inputs, std::uint32_t outputs, functions::Sides kernel,
                    const nn::ConvOptions &options = {})
      : ConvolutionLayer(RANK, IS_TRANSPOSED, inputs, outputs, kernel, options) {}
};

}  // namespace detail

namespace nn {

class Conv2d : public detail::ConvolutionLayer {
 public:
  Conv2d(std::uint32_t inputs, std::uint32_t outputs, Size2d kernel, const Conv2dOptions &options = {});
};

using Conv1d = detail::ConvolutionOfRank<1, false>;
using Conv3d = detail::ConvolutionOfRank<3, false>;
using ConvTranspose1d = detail::ConvolutionOfRank<1, true>;
using ConvTranspose2d = detail::ConvolutionOfRank<2, true>;
using ConvTranspose3d = detail::ConvolutionOfRank<3, true>;

}  // namespace nn
}  // namespace primitiv
