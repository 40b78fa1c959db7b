#include "primitiv/functions/convolution.h"

#include "primitiv/autodiff/convolution.h"
#include "primitiv/functions/define.h"
#include "primitiv/functions/windows.h"

namespace primitiv::functions {
namespace {

using namespace detail;

/// One axis of the convolution that has `outputs` outputs.
plan::Window window_giving(const char *name, u32 outputs, u32 taps, u32 padding, u32 stride, u32 dilation, u32 extra) {
  PRIMITIV_REQUIRE(extra < stride && dilation > 0,
                   "{}: needs an output padding below the stride and a dilation of at least 1, got {}, {} and {}", name,
                   extra, stride, dilation);
  PRIMITIV_REQUIRE(padding != SAME, "{}: the padding must be a number of cells, got SAME", name);
  const double size = (outputs - 1.0) * stride + (taps - 1.0) * dilation + 1 + extra - 2.0 * padding;
  PRIMITIV_REQUIRE(size >= 1 && size < 0x1p31, "{}: each side must have from 1 to 2^31 - 1 cells, got {}", name, size);
  return window_over(name, static_cast<u32>(size), taps, padding, stride, dilation);
}

void check_shapes(const char *name, u32 rank, bool is_transposed, const Shape &x, const Shape &w,
                  const ConvolutionOptions &options) {
  const u32 groups = options.groups;
  const std::uint64_t channels = is_transposed ? w[rank + 1] : std::uint64_t{w[rank]} * groups;
  PRIMITIV_REQUIRE(groups > 0 && w[rank + 1] % groups == 0,
                   "{}: the groups must divide dim {} of the kernels {}, got {}", name, rank + 1, w.to_string(),
                   groups);
  PRIMITIV_REQUIRE(x.depth() <= rank + 1 && w.depth() <= rank + 2 && x[rank] == channels,
                   "{0}: needs images of {1} dim(s) and {2} channels, and kernels of {1} dim(s), C / groups and M; got "
                   "{3} and {4} in {5} group(s)",
                   name, rank, is_transposed ? 'M' : 'C', x.to_string(), w.to_string(), groups);
  PRIMITIV_REQUIRE(!w.has_batch() || groups == 1, "{}: kernels with groups must have no batch, got {}", name,
                   w.to_string());
  for (const Sides &sides : {options.stride, options.padding, options.dilation, options.output_padding})
    check_sides(name, sides, rank);
  PRIMITIV_REQUIRE(is_transposed || std::ranges::max(options.output_padding.sizes) == 0,
                   "{}: only a transposed convolution has an output padding", name);
}

template <NodeOrTensor Var>
Var convolve(const char *name, u32 rank, bool is_transposed, const Var &x, const Var &w,
             const ConvolutionOptions &options) {
  const Shape sx = x.shape(), sw = w.shape();
  check_shapes(name, rank, is_transposed, sx, sw, options);
  const auto &[stride, padding, dilation, groups, extra] = options;
  std::array<plan::Window, 3> windows;
  windows.fill(plan::UNIT_WINDOW);
  Shape shape({}, common_batch(name, sx, sw));
  for (u32 i = 0; i < rank; ++i) {
    windows[i] =
        flipped(is_transposed ? window_giving(name, sx[i], sw[i], padding.sizes[i], stride.sizes[i], dilation.sizes[i],
                                              extra.sizes[i])
                              : window_over(name, sx[i], sw[i], padding.sizes[i], stride.sizes[i], dilation.sizes[i]));
    shape.update_dim(i, is_transposed ? windows[i].input : windows[i].output);
  }
  const u32 channels = is_transposed ? sw[rank] * groups : sw[rank + 1];
  const Signature signature{name, shape.resize_dim(rank, channels), {Promotion::PRODUCT}};
  return apply<Var>(signature, autodiff::Convolution{is_transposed, rank, windows, groups}, {&x, &w});
}

}  // namespace

// clang-format off
#define DEFINE(name, rank, is_transposed)                                          \
  template <NodeOrTensor Var>                                                      \
  Var name(const Var &x, const Var &w, const ConvolutionOptions &options) {        \
    return convolve(#name, rank, is_transposed, x, w, options);                    \
  }                                                                                \
  PRIMITIV_FOR_BOTH_2(name, const ConvolutionOptions &)
DEFINE(conv1d, 1, false)
DEFINE(conv2d, 2, false)
DEFINE(conv3d, 3, false)
DEFINE(conv_transpose1d, 1, true)
DEFINE(conv_transpose2d, 2, true)
DEFINE(conv_transpose3d, 3, true)
// clang-format on

template <NodeOrTensor Var>
Var conv2d(const Var &x, const Var &w, u32 padding0, u32 padding1, u32 stride0, u32 stride1, u32 dilation0,
           u32 dilation1) {
  return conv2d(x, w, {{stride0, stride1}, {padding0, padding1}, {dilation0, dilation1}});
}
PRIMITIV_FOR_BOTH_2(conv2d, u32, u32, u32, u32, u32, u32)

template <NodeOrTensor Var>
Var conv_transpose2d(const Var &x, const Var &w, u32 padding0, u32 padding1, u32 stride0, u32 stride1, u32 dilation0,
                     u32 dilation1, u32 extra0, u32 extra1) {
  return conv_transpose2d(x, w,
                          {{stride0, stride1}, {padding0, padding1}, {dilation0, dilation1}, 1, {extra0, extra1}});
}
PRIMITIV_FOR_BOTH_2(conv_transpose2d, u32, u32, u32, u32, u32, u32, u32, u32)

}  // namespace primitiv::functions
