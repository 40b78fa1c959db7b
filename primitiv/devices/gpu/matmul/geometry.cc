// Converts a product's sizes into kernel arguments, and finds the alignment of its operands.
#include "primitiv/devices/gpu/matmul/geometry.h"

#include <bit>

#include "primitiv/base/rounding.h"

namespace primitiv::devices::gpu {
namespace {

using Form = plan::Product::Form;

FastDivmod fast_divmod(u32 value) {
  const auto shift = static_cast<u32>(std::bit_width(value - 1));
  return {value, static_cast<u32>((((std::uint64_t{1} << shift) - value) << 32) / value + 1), shift};
}

// The groups of a convolution count as the first batch axis.
Strides strides(const plan::Product &p, const plan::Matrix &matrix, bool along_k) {
  return {0, along_k ? matrix.leading : 1, along_k ? 1 : matrix.leading, matrix.batch_strides[p.groups() > 1 ? 1 : 0],
          matrix.batch_strides[1]};
}

ImageAxis image_axis(const plan::Window &window) { return {window.input, window.origin, window.stride, window.step}; }

/// An operand as runs of consecutive elements.
struct Runs {
  u32 widest_access() const {
    const u32 all = starts | length;
    return all % per_vector(type) == 0 ? per_vector(type) : all % 4 == 0 ? 4 : 1;
  }
  bool start_at_vectors() const { return starts % per_vector(type) == 0; }
  bool split_sectors() const { return (starts & per_vector(type)) != 0; }

  plan::Type type;
  u32 starts;  ///< The bitwise OR of the start of every run.
  u32 length;
};

u32 batch_starts(const plan::Product &p, const plan::Matrix &matrix, u32 offset) {
  for (const int i : {0, 1}) offset |= p.batches[i] > 1 ? matrix.batch_strides[i] : 0;
  return offset;
}

Runs runs_of_a(const plan::ProductStep &step) {
  const plan::Product &p = step.product;
  const u32 starts = batch_starts(p, p.a, step.a.offset);
  if (p.form == Form::PATCHES_AS_A) return {step.a_type, starts | p.channels, p.channels};
  if (!p.has_planar_images()) return {step.a_type, starts | p.a.leading, p.a.transposed != 0 ? p.k : p.m};
  const bool is_matrix = is_narrow(step.a_type) && std::ranges::all_of(p.windows, &plan::Window::is_pointwise);
  const u32 length = is_matrix ? p.pixels() : 1;
  return {step.a_type, starts | length, length};
}

Runs runs_of_b(const plan::ProductStep &step) {
  const plan::Product &p = step.product;
  const u32 starts = batch_starts(p, p.b, step.b.offset);
  if (p.form == Form::PATCHES_AS_B) return {step.b_type, starts | p.channels, p.channels};
  if (p.form == Form::KERNEL_GRADIENT) return {step.b_type, starts | p.pixels(), p.pixels()};
  return {step.b_type, starts | p.b.leading, p.b.transposed != 0 ? p.n : p.k};
}

bool lies_across_groups(const plan::ProductStep &step) {
  const plan::Product &p = step.product;
  const bool is_forward = p.form == Form::PATCHES_AS_B;
  if ((!is_forward && p.form != Form::PATCHES_AS_A) || p.channels != 1 || (is_forward ? p.m : p.n) != 1) return false;
  const plan::Matrix &matrix = is_forward ? p.a : p.b;
  return p.a.batch_strides[1] == 1 && p.b.batch_strides[1] == 1 && matrix.transposed == (is_forward ? 0 : 1) &&
         (p.groups() | matrix.leading | step.a.offset | step.b.offset) % 4 == 0;
}

}  // namespace

u32 tiles_along_n(const plan::Product &p, u32 tile_n) {
  return p.form == Form::RAGGED_N ? p.n / tile_n + p.batches[1] : divide_up(p.n, tile_n);
}

Geometry geometry_of(const plan::Product &p, u32 tile_m, u32 tile_n, u32 splits, u32 k_per_split) {
  Geometry g{};
  g.m = p.m;
  g.n = p.n;
  g.k = p.k;
  g.k_per_split = k_per_split;
  g.size = p.m * p.n * p.batch_count();
  g.batches = p.batches[0] * p.batches[1];
  g.tiles_m = fast_divmod(divide_up(p.m, tile_m));
  g.tiles_n = fast_divmod(tiles_along_n(p, tile_n));
  g.splits = fast_divmod(splits);
  g.batches0 = fast_divmod(p.batches[0] * p.groups());
  g.a = strides(p, p.a, p.a.transposed != 0);
  g.b = strides(p, p.b, p.b.transposed == 0);
  if (!p.has_images()) return g;
  const auto &[x, y, z] = p.windows;
  g.channels = p.channels * p.groups();
  g.run_pitch = p.pixels() * p.n * p.groups();
  g.column_pitch = p.column_pitch();
  g.batch_pitch = p.batch_pitch();
  g.pixels = fast_divmod(p.pixels());
  g.outputs_x = fast_divmod(x.output);
  g.outputs_y = fast_divmod(y.output);
  g.tap_run = fast_divmod(p.has_planar_images() ? p.taps() : p.channels);
  g.taps_x = fast_divmod(x.taps);
  g.taps_y = fast_divmod(y.taps);
  g.x = image_axis(x);
  g.y = image_axis(y);
  g.z = image_axis(z);
  if (p.form == Form::KERNEL_GRADIENT) g.b.outer_stride = p.pixels();
  return g;
}

Alignment alignment_of(const plan::ProductStep &step) {
  const Runs a = runs_of_a(step), b = runs_of_b(step);
  return {
      a.widest_access(),           b.widest_access(),
      step.product.run() % 4 == 0, !step.product.has_planar_images() && a.start_at_vectors() && b.start_at_vectors(),
      a.split_sectors(),           b.split_sectors(),
      lies_across_groups(step)};
}

}  // namespace primitiv::devices::gpu
