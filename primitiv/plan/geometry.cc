// The addresses and extents of a product's operands, for matrices and for image patches.
#include "primitiv/plan/geometry.h"

#include <utility>

namespace primitiv::plan {
namespace {

using Form = Product::Form;

std::size_t matrix_address(const Matrix &matrix, std::size_t i, std::size_t j) {
  return matrix.transposed != 0 ? j + i * matrix.leading : i + j * matrix.leading;
}

std::size_t image_address(const Product &p, std::size_t channel, std::size_t pixel, std::size_t image) {
  const std::size_t pixels = p.input_pixels(), all_channels = std::size_t{p.channels} * p.groups();
  const std::size_t within = p.has_planar_images() ? pixel + pixels * channel : channel + all_channels * pixel;
  return within + pixels * all_channels * image;
}

std::optional<std::size_t> patch_address(const Product &p, u32 patch, u32 index) {
  const u32 channel = p.has_planar_images() ? index / p.taps() : index % p.channels;
  u32 tap = p.has_planar_images() ? index % p.taps() : index / p.channels;
  std::size_t pixel = 0, pixels = 1;
  for (const Window &window : p.windows) {
    if (window == UNIT_WINDOW) continue;
    const std::int64_t at = window.origin + std::int64_t{patch % window.output} * window.stride +
                            std::int64_t{tap % window.taps} * window.step;
    if (at < 0 || at >= window.input) return std::nullopt;
    pixel += at * pixels;
    pixels *= window.input;
    patch /= window.output;
    tap /= window.taps;
  }
  return image_address(p, channel, pixel, patch);
}

std::size_t images_extent(const Product &p, u32 patches) {
  return image_address(p, p.channels - 1, p.input_pixels() - 1, patches / p.pixels() - 1) + 1;
}

bool a_is_matrix(const Product &p) { return !p.has_images() || p.form == Form::PATCHES_AS_B; }

}  // namespace

std::optional<std::size_t> Product::a_address(u32 i, u32 at_k) const {
  if (a_is_matrix(*this)) return matrix_address(a, i, at_k);
  return form == Form::CONVOLUTION ? patch_address(*this, i, at_k) : patch_address(*this, at_k, i);
}

std::optional<std::size_t> Product::b_address(u32 at_k, u32 j) const {
  if (form == Form::PATCHES_AS_B) return patch_address(*this, j, at_k);
  if (form != Form::KERNEL_GRADIENT) return matrix_address(b, at_k, j);
  return at_k % pixels() + pixels() * (j + std::size_t{n} * groups() * (at_k / pixels()));
}

std::size_t Product::a_extent() const {
  if (a_is_matrix(*this)) return matrix_address(a, m - 1, k - 1) + 1;
  return images_extent(*this, form == Form::CONVOLUTION ? m : k);
}

std::size_t Product::b_extent() const {
  return form == Form::PATCHES_AS_B ? images_extent(*this, n) : b_address(k - 1, n - 1).value_or(0) + 1;
}

u32 Product::batch_pitch() const {
  if (groups() > 1 && form == Form::CONVOLUTION) return pixels() * n;
  if (groups() > 1 && form == Form::PATCHES_AS_B) return m;
  return form == Form::RAGGED_N ? 0 : m * n;
}

Product Product::transposed() const {
  Product other = *this;
  std::swap(other.m, other.n);
  std::swap(other.a, other.b);
  other.a.transposed ^= 1U;
  other.b.transposed ^= 1U;
  // One row lies in memory just as one column does.
  other.form = m == 1 ? Form::MATRIX : Form::TRANSPOSED;
  return other;
}

}  // namespace primitiv::plan
