#include "primitiv/tensor/ops/conv/strided_conv_gradient.h"

#include <numeric>

#include "primitiv/tensor/ops/conv/image_layout.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;

std::vector<StridePhase> phases_of_axis(const plan::Window &forward) {
  const std::int64_t stride = forward.stride, step = forward.step, period = stride / std::gcd(stride, step);
  std::vector<StridePhase> all;
  for (u32 first = 0; first < std::min<u32>(forward.input, forward.stride); ++first) {
    const auto distance = [&](u32 tap) { return std::int64_t{first} - forward.origin - tap * step; };
    u32 tap = 0;
    while (tap < forward.taps && distance(tap) % stride != 0) ++tap;
    all.push_back({first,
                   tap,
                   static_cast<u32>(period),
                   {forward.output, static_cast<u32>((forward.input - first - 1) / stride + 1),
                    static_cast<u32>((forward.taps - tap + period - 1) / period),
                    static_cast<i32>(distance(tap) / stride), 1, static_cast<i32>(-period * step / stride)}});
  }
  return all;
}

}  // namespace

std::vector<std::vector<StridePhase>> stride_phases(std::span<const plan::Window> forward) {
  std::vector<std::vector<StridePhase>> all(1);
  for (const plan::Window &window : forward) {
    std::vector<std::vector<StridePhase>> longer;
    for (const StridePhase &phase : phases_of_axis(window)) {
      for (const std::vector<StridePhase> &earlier : all) longer.emplace_back(earlier).push_back(phase);
    }
    all = std::move(longer);
  }
  return all;
}

bool reads_nothing(std::span<const StridePhase> phases) {
  return std::ranges::any_of(phases, [](const StridePhase &phase) { return phase.window.taps == 0; });
}

Shape with_outputs(Shape images, std::span<const StridePhase> phases) {
  for (u32 axis = 0; axis < phases.size(); ++axis) images.update_dim(axis, phases[axis].window.output);
  return images;
}

Tensor taps_of(const Tensor &w, std::span<const StridePhase> phases) {
  Strides strides = TensorInternals::strides(w);
  u32 offset = TensorInternals::offset(w);
  Shape shape = w.shape();
  for (u32 axis = 0; axis < phases.size(); ++axis) {
    offset += phases[axis].first_tap * strides[axis];
    strides[axis] *= phases[axis].period;
    shape.update_dim(axis, phases[axis].window.taps);
  }
  return TensorInternals::make(w.device(), TensorInternals::value(w), shape, strides, offset);
}

Tensor interleave_phases(std::span<const Tensor> parts, std::span<const plan::Window> windows, bool is_planar,
                         Type type) {
  const auto rank = static_cast<u32>(windows.size());
  const u32 channel_axis = is_planar ? rank : 0, first_axis = is_planar ? 0 : 1;
  const auto as_stored = [&](const Tensor &part) { return cast(move_dim(part, rank, channel_axis), type); };
  if (parts.size() == 1) return move_dim(as_stored(parts[0]), channel_axis, rank);

  Shape stored = move_dim(parts[0], rank, channel_axis).shape();
  for (u32 axis = 0; axis < rank; ++axis) stored.update_dim(first_axis + axis, windows[axis].input);
  const Strides whole = dense_strides(stored);
  std::vector<Piece> pieces;
  for (const std::vector<StridePhase> &phases : stride_phases(windows)) {
    Piece piece{as_stored(parts[pieces.size()]), whole, 0};
    for (u32 axis = 0; axis < rank; ++axis) {
      piece.strides[first_axis + axis] *= windows[axis].stride;
      piece.offset += phases[axis].first * whole[first_axis + axis];
    }
    pieces.push_back(std::move(piece));
  }
  return move_dim(assemble(stored, pieces), channel_axis, rank);
}

}  // namespace primitiv::ops
