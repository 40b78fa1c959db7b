// Views such samples as a batch of matrices, and multiplies those.
#include "primitiv/tensor/ops/transposed_samples.h"

#include "primitiv/tensor/ops/layout.h"

namespace primitiv::ops {
namespace {

/// A sample with fewer columns would leave much of a product's tile empty.
constexpr u32 MIN_COLUMNS = 128;

/// The samples [rows, ...] as dense matrices {columns, rows}, or an invalid tensor.
Tensor as_matrices(const Tensor &x) {
  const Layout layout(x);
  if (layout.is_natural() || layout.place_of(1) != 0) return {};
  const Tensor in_memory = layout.apply(x);
  const u32 rows = x.shape()[0], columns = in_memory.shape().lower_volume(layout.place_of(0));
  if (columns < MIN_COLUMNS || columns % per_vector(type_of(x)) != 0) return {};
  return reshape(in_memory, Shape({columns, rows}, x.shape().size() / columns / rows));
}

}  // namespace

Tensor matmul_transposed_samples(const Tensor &matrix, const Tensor &samples) {
  const Tensor matrices = as_matrices(samples);
  if (!matrices.valid() || matrix.shape()[0] == 1) return {};
  const Layout layout(samples);
  const Shape shape = layout.apply(samples.shape().resize_dim(0, matrix.shape()[0]));
  return layout.restore(reshape(matmul(matrices, swap_axes(matrix, 0, 1)), shape));
}

Tensor outer_products_of_transposed_samples(const Tensor &a, const Tensor &b) {
  if (Layout(a) != Layout(b) || a.shape().resize_dim(0, 1) != b.shape().resize_dim(0, 1)) return {};
  const Tensor left = as_matrices(a), right = as_matrices(b);
  if (!left.valid() || !right.valid() || !left.shape().has_batch()) return {};
  const std::uint64_t m = a.shape()[0], n = b.shape()[0], columns = left.shape()[0];
  if (m * n * sizeof(float) > (m + n) * columns * bytes_of(type_of(a))) return {};
  return matmul(swap_axes(left, 0, 1), right);
}

}  // namespace primitiv::ops
