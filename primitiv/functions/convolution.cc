// One dim is two of which the second has size 1. Three are a sum of two-dim convolutions, one for each tap of the
// third.
#include "primitiv/functions/convolution.h"

#include "primitiv/functions/linear_maps.h"
#include "primitiv/functions/matmul.h"
#include "primitiv/functions/rearrange.h"
#include "primitiv/functions/windows.h"
#include "primitiv/tensor/ops/conv/grouped.h"

namespace primitiv::functions {
namespace {

using namespace detail;

/// The three forms of a convolution, over two dims unless it has a `depth`.
struct Convolution {
  Tensor forward(const Tensor &x, const Tensor &w) const {
    if (!depth) return planes.forward(x, w);
    Tensor sum;
    for (u32 tap = 0; tap < depth->taps; ++tap) {
      const Tensor term = planes.forward(read_by(tap, x), kernels_of(tap, w));
      sum = sum.valid() ? ops::add(sum, term) : term;
    }
    return from_batch(sum);
  }

  Tensor image_gradient(const Tensor &gy, const Tensor &w, Type type) const {
    if (!depth) return planes.image_gradient(gy, w, type);
    const Tensor outputs = in_batch(gy);
    Tensor sum;
    for (u32 tap = 0; tap < depth->taps; ++tap) {
      const Tensor term = from_batch(planes.image_gradient(outputs, kernels_of(tap, w), Type::F32));
      if (!sum.valid()) sum = ops::constant(gy.device(), term.shape().resize_dim(2, depth->input), 0);
      sum = ops::scatter_add(sum, term, places_of(tap, gy.device()), 2);
    }
    return sum;
  }

  Tensor kernel_gradient(const Tensor &x, const Tensor &gy, bool shared) const {
    if (!depth) return planes.kernel_gradient(x, ops::compact(gy), shared);
    const Tensor outputs = in_batch(gy);
    std::vector<Tensor> parts;
    for (u32 tap = 0; tap < depth->taps; ++tap) {
      const Tensor part = planes.kernel_gradient(read_by(tap, x), outputs, true);
      parts.push_back(ops::swap_axes(ops::swap_axes(part, 3, 4), 2, 3));
    }
    return ops::concat(parts, 2);
  }

  /// Where a tap reads for each output of the third dim. In the padding that is no index.
  Tensor places_of(u32 tap, Device &device) const {
    std::vector<u32> places(depth->output);
    for (u32 i = 0; i < places.size(); ++i)
      places[i] = std::min(depth->origin + i * depth->stride + tap * depth->step, depth->input);
    return ops::indices(device, {1, 1, depth->output}, places);
  }
  Tensor read_by(u32 tap, const Tensor &x) const { return in_batch(ops::gather(x, places_of(tap, x.device()), 2)); }
  static Tensor kernels_of(u32 tap, const Tensor &w) {
    return ops::swap_axes(ops::swap_axes(ops::slice(w, 2, tap, tap + 1), 2, 3), 3, 4);
  }

  /// The outputs of the third dim as samples, and back.
  Tensor in_batch(const Tensor &x) const {
    const Shape shape = x.shape();
    return ops::reshape(ops::swap_axes(x, 2, 3), Shape({shape[0], shape[1], shape[3]}, depth->output * shape.batch()));
  }
  Tensor from_batch(const Tensor &x) const {
    const Shape shape = x.shape().resize_batch(x.shape().batch() / depth->output);
    return ops::swap_axes(ops::reshape(x, shape.resize_dim(3, depth->output)), 2, 3);
  }

  GroupedConvolution planes;
  std::optional<plan::Window> depth = {};
};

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
  PRIMITIV_REQUIRE(!w.has_batch() || (groups == 1 && rank < 3),
                   "{}: kernels with groups or three dims must have no batch, got {}", name, w.to_string());
  for (const Sides &sides : {options.stride, options.padding, options.dilation, options.output_padding})
    check_sides(name, sides, rank);
  PRIMITIV_REQUIRE(is_transposed || std::ranges::max(options.output_padding.sizes) == 0,
                   "{}: only a transposed convolution has an output padding", name);
}

template <NodeOrTensor Var>
Var apply_forward(const char *name, const Shape &shape, const Convolution &c, const Var &x, const Var &w) {
  const auto &[w0, w1] = c.planes.windows;
  const Batching batching =
      c.depth ? Batching() : by_sample(w0.origin, w0.stride, w0.step, w1.origin, w1.stride, w1.step).sharing(1);
  return apply<Var>(
      {name, shape, KEEP_X, {Promotion::PRODUCT}, batching}, {&x, &w},
      [c](Forward &f) { return c.forward(f.x(0), f.x(1)); },
      [c](Backward &b) {
        const Tensor gy = ops::compact(b.gy());
        if (b.wants(0)) b.gx(0).add(c.image_gradient(gy, b.x(1), b.gx(0).type()));
        if (b.wants(1)) b.gx(1).add(c.kernel_gradient(b.x(0), gy, !b.x(1).shape().has_batch()));
      });
}

template <NodeOrTensor Var>
Var apply_transposed(const char *name, const Shape &shape, const Convolution &c, const Var &x, const Var &w) {
  const Shape samples = x.shape().resize_batch(shape.batch());
  return apply<Var>(
      {name, shape, KEEP_X, {Promotion::PRODUCT}}, {&x, &w},
      [=](Forward &f) { return c.image_gradient(ops::expand(f.x(0), samples), f.x(1), f.type); },
      [=](Backward &b) {
        const Tensor gy = ops::compact(b.gy());
        if (b.wants(0)) b.gx(0).add(c.forward(gy, b.x(1)));
        if (b.wants(1)) b.gx(1).add(c.kernel_gradient(gy, ops::expand(b.x(0), samples), !b.x(1).shape().has_batch()));
      });
}

template <NodeOrTensor Var>
Var convolve(const char *name, u32 rank, bool is_transposed, const Var &x, const Var &w,
             const ConvolutionOptions &options) {
  const Shape sx = x.shape(), sw = w.shape();
  check_shapes(name, rank, is_transposed, sx, sw, options);
  const auto &[stride, padding, dilation, groups, extra] = options;
  std::array<plan::Window, 3> windows;
  windows.fill({1, 1, 1, 0, 1, 1});
  Shape shape({}, common_batch(name, sx, sw));
  for (u32 i = 0; i < rank; ++i) {
    windows[i] =
        flipped(is_transposed ? window_giving(name, sx[i], sw[i], padding.sizes[i], stride.sizes[i], dilation.sizes[i],
                                              extra.sizes[i])
                              : window_over(name, sx[i], sw[i], padding.sizes[i], stride.sizes[i], dilation.sizes[i]));
    shape.update_dim(i, is_transposed ? windows[i].input : windows[i].output);
  }
  const u32 channels = is_transposed ? sw[rank] * groups : sw[rank + 1];
  const Convolution convolution{{{windows[0], windows[1]}, groups},
                                rank == 3 ? std::optional(windows[2]) : std::nullopt};
  const auto record = is_transposed ? apply_transposed<Var> : apply_forward<Var>;
  const Shape result = shape.resize_dim(std::max(rank, 2U), channels);
  if (rank > 1) return record(name, result, convolution, x, w);
  return reshape(record(name, result, convolution, reshape(x, {sx[0], 1, sx[1]}), reshape(w, {sw[0], 1, sw[1], sw[2]})),
                 {shape[0], channels});
}

}  // namespace

// clang-format off
#define DEFINE(name, rank, is_transposed)                                          \
  template <NodeOrTensor Var>                                                      \
  Var name(const Var &x, const Var &w, const ConvolutionOptions &options) {        \
    return convolve(#name, rank, is_transposed, x, w, options);                    \
  }                                                                                \
  template Node name(const Node &, const Node &, const ConvolutionOptions &);      \
  template Tensor name(const Tensor &, const Tensor &, const ConvolutionOptions &);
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
template Node conv2d(const Node &, const Node &, u32, u32, u32, u32, u32, u32);
template Tensor conv2d(const Tensor &, const Tensor &, u32, u32, u32, u32, u32, u32);

template <NodeOrTensor Var>
Var conv_transpose2d(const Var &x, const Var &w, u32 padding0, u32 padding1, u32 stride0, u32 stride1, u32 dilation0,
                     u32 dilation1, u32 extra0, u32 extra1) {
  return conv_transpose2d(x, w,
                          {{stride0, stride1}, {padding0, padding1}, {dilation0, dilation1}, 1, {extra0, extra1}});
}
template Node conv_transpose2d(const Node &, const Node &, u32, u32, u32, u32, u32, u32, u32, u32);
template Tensor conv_transpose2d(const Tensor &, const Tensor &, u32, u32, u32, u32, u32, u32, u32, u32);

}  // namespace primitiv::functions
