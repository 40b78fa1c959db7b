#include "primitiv/devices/gpu/product_geometry.h"

#include <bit>

namespace primitiv::devices::gpu {
namespace {

using Form = plan::Product::Form;

Denominator denominator(u32 value) {
  const auto shift = static_cast<u32>(std::bit_width(value - 1));
  return {value, static_cast<u32>((((std::uint64_t{1} << shift) - value) << 32) / value + 1), shift};
}

Strides strides(const plan::Matrix &matrix, bool along_k) {
  return {0, along_k ? matrix.leading : 1, along_k ? 1 : matrix.leading, matrix.batch_strides[0],
          matrix.batch_strides[1]};
}

}  // namespace

Geometry geometry_of(const plan::Product &p, u32 tile_m, u32 tile_n, u32 parts, u32 part_k) {
  Geometry g{};
  g.m = p.m;
  g.n = p.n;
  g.k = p.k;
  g.part_k = part_k;
  g.size = p.m * p.n * p.batch_count();
  g.tiles_m = denominator((p.m - 1) / tile_m + 1);
  g.tiles_n = denominator((p.n - 1) / tile_n + 1);
  g.parts = denominator(parts);
  g.batches0 = denominator(p.batches[0]);
  g.a = strides(p.a, p.a.transposed != 0);
  g.b = strides(p.b, p.b.transposed == 0);
  if (p.form == Form::MATRIX) return g;
  const auto &[x, y] = p.windows;
  g.channels = p.channels;
  g.pixels = denominator(p.pixels());
  g.outputs_x = denominator(x.output);
  g.taps = denominator(x.taps * y.taps);
  g.taps_x = denominator(x.taps);
  g.x = {x.input, x.origin, x.stride, x.step};
  g.y = {y.input, y.origin, y.stride, y.step};
  if (p.form == Form::KERNEL_GRADIENT) g.b.outer_stride = p.pixels();
  return g;
}

Alignment alignment_of(const plan::Step &step) {
  const plan::Product &p = *step.product;
  const auto widest = [&](plan::Type type, const plan::Matrix &matrix, u32 offset, u32 run, u32 leading) -> u32 {
    for (const int i : {0, 1}) offset |= p.batches[i] > 1 ? matrix.batch_strides[i] : 0;
    const u32 all = offset | run | leading;
    return all % per_vector(type) == 0 ? per_vector(type) : all % 4 == 0 ? 4 : 1;
  };
  // With one tap and no stride or padding, an image's pixels are the rows of a plain matrix.
  const bool is_pointwise = is_narrow(step.a_type) && std::ranges::all_of(p.windows, [](const plan::Window &w) {
                              return w.taps == 1 && w.stride == 1 && w.origin == 0 && w.input == w.output;
                            });
  return {p.form == Form::MATRIX ? widest(step.a_type, p.a, step.a.offset, p.a.transposed != 0 ? p.k : p.m, p.a.leading)
          : is_pointwise         ? widest(step.a_type, p.a, step.a.offset, p.pixels(), 0)
                                 : 1,
          p.form == Form::KERNEL_GRADIENT
              ? widest(step.b_type, p.b, step.b.offset, p.pixels(), 0)
              : widest(step.b_type, p.b, step.b.offset, p.b.transposed != 0 ? p.n : p.k, p.b.leading),
          p.run() % 4 == 0};
}

}  // namespace primitiv::devices::gpu
