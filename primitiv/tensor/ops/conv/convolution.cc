// Chooses the layout of a convolution's images, and turns the gradient of the images into convolutions.
#include "primitiv/tensor/ops/conv/convolution.h"

#include "primitiv/tensor/ops/conv/depthwise.h"
#include "primitiv/tensor/ops/conv/image_layout.h"
#include "primitiv/tensor/ops/conv/implicit_gemm.h"
#include "primitiv/tensor/ops/conv/strided_conv_gradient.h"
#include "primitiv/tensor/ops/matmul.h"
#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;
using plan::Window;
using Form = traced::Convolve::Form;

/// Groups with at most so many channels on one side are too narrow for a tensor core.
constexpr u32 NARROW_GROUP = 8;
/// From so many multiplications on, even a few output channels repay the copy that makes the images channels-last.
constexpr double LARGE_CONVOLUTION = 1 << 28;
/// A tensor core's tile of fewer rows than this takes only matrices whose rows are consecutive.
constexpr u32 WIDE_TILE = 64;

/// The channels that one group reads and gives.
struct Widths {
  u32 inputs, outputs;

  bool is_narrow() const { return std::min(inputs, outputs) <= NARROW_GROUP; }
};

Widths widths_of(const Convolution &c, const Tensor &w) {
  return {w.shape()[c.rank], w.shape()[c.rank + 1] / c.groups};
}

/// Runs a depthwise convolution over one or two dims with the functions of depthwise.h, which take two.
class Depthwise {
 public:
  explicit Depthwise(const Convolution &c)
      : c_(c), windows_{c.windows[0], c.rank > 1 ? c.windows[1] : plan::UNIT_WINDOW} {}

  /// `any` is any tensor with the images' batch.
  bool serves(Widths widths, const Tensor &any) const {
    if (c_.rank > 2 || c_.groups == 1 || widths.inputs > 1 || widths.outputs > 1) return false;
    return suits_depthwise(any.device(), Shape({windows_[0].input, windows_[1].input, c_.groups}, any.shape().batch()),
                           windows_);
  }
  Tensor forward(const Tensor &x, const Tensor &w) const {
    return own(convolve_depthwise(planes(x), planes(w), windows_));
  }
  Tensor image_gradient(const Tensor &gy, const Tensor &w, Type type) const {
    return own(depthwise_image_gradient(planes(gy), planes(w), windows_, type));
  }
  Tensor kernel_gradient(const Tensor &x, const Tensor &gy) const {
    return own(depthwise_kernel_gradient(planes(x), planes(gy), windows_));
  }

 private:
  /// Images or kernels over one dim get a second of size 1, and lose it again.
  Tensor planes(const Tensor &x) const { return c_.rank == 1 ? move_dim(x, 3, 1) : x; }
  Tensor own(const Tensor &x) const { return c_.rank == 1 ? move_dim(x, 1, 3) : x; }

  const Convolution &c_;
  Windows windows_;
};

/// Whether `x` should be channels-last to meet the `other` factor.
bool prefers_channels_last(const Convolution &c, const Tensor &x, const Tensor &other, Widths widths) {
  const u32 side = least_tensor_side(x, other);
  if (c.groups > 1) {
    // Narrow groups gain in any precision, since a GPU's work-items then take neighbouring groups.
    const plan::Backend &backend = TensorInternals::runtime(x.device())->backend();
    return side > 0 || (widths.is_narrow() && backend.least_tensor_side(Type::BF16, Precision::BF16) > 0);
  }
  double multiplications = 1.0 * x.shape().batch() * widths.inputs * widths.outputs;
  for (const Window &window : c.axes()) multiplications *= 1.0 * window.output * window.taps;
  const u32 enough = multiplications >= LARGE_CONVOLUTION ? NARROW_GROUP : side;
  return side > 0 && (has_channels_last(x, c.rank) || widths.outputs >= enough);
}

/// The kernels with the inputs and the outputs of each group exchanged.
Tensor exchange_channels(const Convolution &c, const Tensor &w) {
  const auto [inputs, outputs] = widths_of(c, w);
  const Shape split = w.shape().resize_dim(c.rank + 1, outputs).resize_dim(c.rank + 2, c.groups);
  const Shape joined =
      w.shape().resize_dim(c.rank + 1, 1).resize_dim(c.rank, outputs).resize_dim(c.rank + 1, inputs * c.groups);
  return reshape(swap_axes(reshape(w, split), c.rank, c.rank + 1), joined);
}

/// The convolution that gives the gradient of the inputs with these phases.
Convolution for_phases(Convolution c, std::span<const StridePhase> phases) {
  std::ranges::transform(phases, c.windows.begin(), &StridePhase::window);
  return c;
}

/// Whether a strided gradient has so few channels that all its phases together fill one tile of a tensor core.
bool has_thin_phases(const Convolution &c, u32 channels, u32 tensor_side) {
  const auto is_undilated = [](const Window &w) {
    return std::abs(w.step) == 1 && w.taps >= static_cast<u32>(w.stride);
  };
  double count = 1;
  for (const Window &window : c.axes()) count *= window.stride;
  return c.groups == 1 && count > 1 && count * channels <= 2 * tensor_side &&
         std::ranges::all_of(c.axes(), is_undilated);
}

/// Adds taps of zeros to an undilated axis of the kernels, until all its phases read through the same taps.
void even_out(Tensor &kernels, u32 axis, Window &window) {
  const i32 stride = window.stride, wanted_origin = window.step > 0 ? 0 : stride - 1;
  const u32 before = ((window.origin - wanted_origin) * window.step % stride + stride) % stride;
  const u32 after = (stride - (before + window.taps) % stride) % stride;
  kernels = pad(kernels, axis, before, after, 0);
  window.origin -= static_cast<i32>(before) * window.step;
  window.taps += before + after;
}

/// The gradient of the images, for each combination of phases.
std::vector<Tensor> parts_apart(const Convolution &c, const Tensor &gy, const Tensor &w, bool is_planar) {
  const Widths widths = widths_of(c, w);
  const bool has_one_tap = w.shape().lower_volume(c.rank) == 1;
  const bool along_k = widths.inputs < WIDE_TILE && (c.groups > 1 ? !widths.is_narrow() : !has_one_tap);
  const Tensor outputs = is_planar ? dense(gy) : packed_channels_last(c, gy);
  // The forward pass has made these copies already. The second also pads the matrices' columns to whole vectors.
  const Tensor kernels = is_planar                 ? dense(w)
                         : along_k || c.groups > 1 ? w
                                                   : move_dim(packed_channels_last(c, w), 0, c.rank);
  std::vector<Tensor> parts;
  for (const std::vector<StridePhase> &phases : stride_phases(c.axes())) {
    if (reads_nothing(phases)) {
      const Shape shape = with_outputs(gy.shape(), phases).resize_dim(c.rank, widths.inputs * c.groups);
      parts.push_back(constant(w.device(), shape, 0));
      continue;
    }
    const Tensor own = exchange_channels(c, taps_of(kernels, phases));
    if (is_planar) {
      parts.push_back(convolve_planar(for_phases(c, phases), outputs, own));
    } else {
      const Tensor matrices = slice(kernel_matrices(c, own, outputs.shape()[0], along_k), 0, 0, widths.inputs);
      parts.push_back(convolve_channels_last(for_phases(c, phases), outputs, matrices));
    }
  }
  return parts;
}

/// The same as the channels of one convolution, which reads `gy` once for them all.
std::vector<Tensor> parts_together(Convolution c, const Tensor &gy, Tensor kernels) {
  for (u32 axis = 0; axis < c.rank; ++axis) even_out(kernels, axis, c.windows[axis]);
  const std::vector<std::vector<StridePhase>> all = stride_phases(c.axes());
  const Tensor outputs = packed_channels_last(c, gy);
  std::vector<Tensor> matrices, parts;
  for (const std::vector<StridePhase> &phases : all)
    matrices.push_back(kernel_matrices(c, exchange_channels(c, taps_of(kernels, phases)), outputs.shape()[0], false));
  const Tensor joined = convolve_channels_last(for_phases(c, all[0]), outputs, in_vectors(concat(matrices, 0)));
  const u32 channels = kernels.shape()[c.rank];
  for (u32 i = 0; i < all.size(); ++i) {
    Tensor &part = parts.emplace_back(slice(joined, c.rank, i * channels, (i + 1) * channels));
    for (u32 axis = 0; axis < c.rank; ++axis) part = slice(part, axis, 0, all[i][axis].window.output);
  }
  return parts;
}

}  // namespace

Tensor Convolution::forward(const Tensor &x, const Tensor &w) const {
  if (is_tracing())
    return note_composed_call(traced::Convolve{Form::FORWARD, *this}, {x, w}, [&] { return forward(x, w); });
  const Tensor images = factor(x), kernels = factor(w);
  const Widths widths = widths_of(*this, w);
  if (const Depthwise depthwise(*this); depthwise.serves(widths, x)) return depthwise.forward(images, kernels);
  if (w.shape().has_batch() || !prefers_channels_last(*this, images, kernels, widths))
    return convolve_planar(*this, images, kernels);
  const Tensor packed = packed_channels_last(*this, images);
  const bool along_k = groups == 1 || !widths.is_narrow();
  return convolve_channels_last(*this, packed, kernel_matrices(*this, kernels, packed.shape()[0], along_k));
}

Tensor Convolution::image_gradient(const Tensor &gy, const Tensor &w, Type type) const {
  if (is_tracing()) {
    return note_composed_call(traced::Convolve{Form::IMAGE_GRADIENT, *this}, {gy, w},
                              [&] { return image_gradient(gy, w, type); });
  }
  const Tensor outputs = factor(gy), kernels = factor(w);
  const Widths widths = widths_of(*this, w);
  if (const Depthwise depthwise(*this); depthwise.serves(widths, gy))
    return depthwise.image_gradient(outputs, kernels, type);
  const bool is_planar =
      w.shape().has_batch() || !prefers_channels_last(*this, outputs, kernels, {widths.outputs, widths.inputs});
  const bool are_together = !is_planar && has_thin_phases(*this, widths.inputs, least_tensor_side(outputs, kernels));
  const std::vector<Tensor> parts =
      are_together ? parts_together(*this, outputs, kernels) : parts_apart(*this, outputs, kernels, is_planar);
  return interleave_phases(parts, axes(), is_planar, type);
}

Tensor Convolution::kernel_gradient(const Tensor &x, const Tensor &gy, bool shared) const {
  if (is_tracing()) {
    return note_composed_call(traced::Convolve{Form::KERNEL_GRADIENT, *this}, {x, gy},
                              [&] { return kernel_gradient(x, gy, shared); });
  }
  const Widths widths{x.shape()[rank] / groups, gy.shape()[rank] / groups};
  const Tensor outputs = factor(gy);
  if (const Depthwise depthwise(*this); depthwise.serves(widths, gy))
    return depthwise.kernel_gradient(factor(x), outputs);
  const Tensor images = shared ? expand(factor(x), x.shape().resize_batch(gy.shape().batch())) : factor(x);
  if (shared && prefers_channels_last(*this, images, outputs, widths))
    return kernel_gradient_channels_last(*this, images, outputs);
  return kernel_gradient_planar(*this, images, outputs, shared);
}

}  // namespace primitiv::ops
