// The addresses and extents of a product's operands, for matrices and for image patches.
#include "primitiv/plan/geometry.h"

namespace primitiv::plan {
namespace {

using Form = Product::Form;

std::size_t matrix_address(const Matrix &matrix, std::size_t i, std::size_t j) {
  return matrix.transposed != 0 ? j + i * matrix.leading : i + j * matrix.leading;
}

std::optional<std::size_t> patch_address(const Product &p, u32 patch, u32 index) {
  const u32 taps = p.windows[0].taps * p.windows[1].taps;
  const u32 channel = p.has_planar_images() ? index / taps : index % p.channels;
  u32 tap = p.has_planar_images() ? index % taps : index / p.channels;
  std::size_t pixel = 0, pixels = 1;
  for (const Window &window : p.windows) {
    const std::int64_t at = window.origin + std::int64_t{patch % window.output} * window.stride +
                            std::int64_t{tap % window.taps} * window.step;
    if (at < 0 || at >= window.input) return std::nullopt;
    pixel += at * pixels;
    pixels *= window.input;
    patch /= window.output;
    tap /= window.taps;
  }
  const std::size_t within = p.has_planar_images() ? pixel + pixels * channel : channel + p.channels * pixel;
  return within + pixels * p.channels * patch;
}

std::size_t images_extent(const Product &p, u32 patches) {
  return std::size_t{patches / p.pixels()} * p.channels * p.windows[0].input * p.windows[1].input;
}

}  // namespace

std::optional<std::size_t> Product::a_address(u32 i, u32 at_k) const {
  if (form == Form::MATRIX || form == Form::PATCHES_AS_B) return matrix_address(a, i, at_k);
  return form == Form::CONVOLUTION ? patch_address(*this, i, at_k) : patch_address(*this, at_k, i);
}

std::optional<std::size_t> Product::b_address(u32 at_k, u32 j) const {
  if (form == Form::PATCHES_AS_B) return patch_address(*this, j, at_k);
  if (form == Form::KERNEL_GRADIENT) return at_k % pixels() + pixels() * (j + std::size_t{n} * (at_k / pixels()));
  return matrix_address(b, at_k, j);
}

std::size_t Product::a_extent() const {
  if (form == Form::MATRIX || form == Form::PATCHES_AS_B) return matrix_address(a, m - 1, k - 1) + 1;
  return images_extent(*this, form == Form::CONVOLUTION ? m : k);
}

std::size_t Product::b_extent() const {
  if (form == Form::PATCHES_AS_B) return images_extent(*this, n);
  return form == Form::KERNEL_GRADIENT ? std::size_t{k} * n : matrix_address(b, k - 1, n - 1) + 1;
}

}  // namespace primitiv::plan
