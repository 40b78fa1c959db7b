#include "primitiv/core/residues.h"

#include <numeric>

#include "primitiv/core/access.h"

namespace primitiv::ops {

using detail::Access;

std::vector<Residue> residues(const plan::Window &forward) {
  const std::int64_t stride = forward.stride, step = forward.step, period = stride / std::gcd(stride, step);
  std::vector<Residue> all;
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

Tensor taps_of(const Tensor &w, const Residue &r0, const Residue &r1) {
  Strides strides = Access::strides(w);
  const u32 offset = Access::offset(w) + r0.first_tap * strides[0] + r1.first_tap * strides[1];
  strides[0] *= r0.period;
  strides[1] *= r1.period;
  const Shape shape = w.shape().resize_dim(0, r0.window.taps).resize_dim(1, r1.window.taps);
  return Access::make(w.device(), Access::value(w), shape, strides, offset);
}

Tensor join_residues(std::span<const Tensor> parts, const Windows &windows, bool is_planar, Type type) {
  const Shape shape = parts[0].shape().resize_dim(0, windows[0].input).resize_dim(1, windows[1].input);
  const Shape stored = is_planar ? shape : Shape({shape[2], shape[0], shape[1]}, shape.batch());
  const u32 x_axis = is_planar ? 0 : 1, y_axis = x_axis + 1;
  const Strides whole = dense_strides(stored);
  Strides spread = whole;
  spread[x_axis] *= windows[0].stride;
  spread[y_axis] *= windows[1].stride;
  std::vector<Piece> pieces;
  for (const Residue &r1 : residues(windows[1])) {
    for (const Residue &r0 : residues(windows[0])) {
      const Tensor part = cast(parts[pieces.size()], type);
      pieces.push_back(
          {is_planar ? part : channels_first(part), spread, r0.first * whole[x_axis] + r1.first * whole[y_axis]});
    }
  }
  const Tensor gradient = pieces.size() == 1 ? pieces[0].x : assemble(stored, pieces);
  return is_planar ? gradient : channels_third(gradient);
}

}  // namespace primitiv::ops
