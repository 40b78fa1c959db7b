#include "primitiv/nn/convolutions.h"

#include <fmt/ranges.h>

#include "primitiv/autodiff/matmul.h"
#include "primitiv/functions/windows.h"
#include "primitiv/nn/members.h"

namespace primitiv {
namespace {

using nn::u32;

constexpr const char *NAMES[2][3] = {{"Conv1d", "Conv2d", "Conv3d"},
                                     {"ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"}};

}  // namespace

namespace detail {

ConvolutionLayer::ConvolutionLayer(u32 rank, bool is_transposed, u32 inputs, u32 outputs, functions::Sides kernel,
                                   const nn::ConvOptions &options)
    : rank_(rank),
      is_transposed_(is_transposed),
      options_{options.stride, options.padding, options.dilation, options.groups, options.output_padding} {
  const char *name = NAMES[is_transposed ? 1 : 0][rank - 1];
  for (const auto &sides : {kernel, options.stride, options.padding, options.dilation, options.output_padding})
    check_sides(name, sides, rank);
  const std::span strides(options.stride.sizes.data(), rank), dilations(options.dilation.sizes.data(), rank);
  PRIMITIV_REQUIRE(std::ranges::min(strides) > 0 && std::ranges::min(dilations) > 0,
                   "{}: strides and dilations must be positive, got {} and {}", name,
                   fmt::to_string(fmt::join(strides, ", ")), fmt::to_string(fmt::join(dilations, ", ")));
  const u32 groups = options.groups;
  PRIMITIV_REQUIRE(groups > 0 && inputs % groups == 0 && outputs % groups == 0,
                   "{}: the groups must divide the inputs and the outputs, got {}, {} and {}", name, groups, inputs,
                   outputs);
  std::vector<u32> dims(kernel.sizes.begin(), kernel.sizes.begin() + rank);
  dims.push_back((is_transposed ? outputs : inputs) / groups);
  dims.push_back(is_transposed ? inputs : outputs);
  const Shape shape(dims);
  const auto uniform = nn::fan_in_uniform(shape.lower_volume(rank + 1));
  nn::add_new(*this, "weight", weight, shape, uniform, nn::Layout::KERNEL);
  ParameterState::pytorch_axes(weight) = static_cast<std::int8_t>(dims.size());
  if (options.bias) nn::add_new(*this, "bias", bias, {outputs}, uniform);
}

template <NodeOrTensor Var>
Var ConvolutionLayer::operator()(const Var &x) {
  namespace F = functions;
  using Convolve = Var (*)(const Var &, const Var &, const F::ConvolutionOptions &);
  constexpr Convolve FUNCTIONS[2][3] = {{F::conv1d, F::conv2d, F::conv3d},
                                        {F::conv_transpose1d, F::conv_transpose2d, F::conv_transpose3d}};
  const int kind = is_transposed_ ? 1 : 0;
  Var y = FUNCTIONS[kind][rank_ - 1](x, nn::parameter_like(x, weight), options_);
  if (!bias.valid()) return y;
  const Var shift = nn::parameter_like(x, bias);
  return apply<Var>({NAMES[kind][rank_ - 1], y.shape()}, autodiff::AddBias{rank_}, {&y, &shift});
}
template Node ConvolutionLayer::operator()(const Node &);
template Tensor ConvolutionLayer::operator()(const Tensor &);

}  // namespace detail

}  // namespace primitiv
