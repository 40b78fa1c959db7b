// Along each dim, resampling is a product with a sparse matrix, and its gradient is one with the transpose. Both are
// computed by gathering, so neither needs a scatter.
#include "primitiv/autodiff/resampling.h"

#include "primitiv/autodiff/adaptive_windows.h"
#include "primitiv/autodiff/pooling.h"
#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/unrolled.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;
using Filter = Resample::Filter;

struct SparseMatrix {
  struct Entry {
    u32 row, column;
    float weight = 1;
  };

  void transpose() {
    std::swap(rows, columns);
    for (Entry &entry : entries) std::swap(entry.row, entry.column);
  }

  u32 rows, columns;
  std::vector<Entry> entries = {};
};

/// A row for each output. For WINDOW_MEAN it gives the sums of the windows.
SparseMatrix matrix_of(Filter filter, u32 inputs, u32 outputs) {
  SparseMatrix matrix{outputs, inputs};
  const AdaptiveWindows windows{inputs, outputs};
  for (u32 i = 0; i < outputs; ++i) {
    if (filter == Filter::LINEAR) {
      const double centre = std::max((i + 0.5) * inputs / outputs - 0.5, 0.0);
      const auto lower = static_cast<u32>(centre);
      const auto share = static_cast<float>(centre - lower);
      matrix.entries.push_back({i, lower, 1 - share});
      matrix.entries.push_back({i, std::min(lower + 1, inputs - 1), share});
    } else {
      const u32 first = windows.first(i), end = filter == Filter::NEAREST ? first + 1 : windows.end(i);
      for (u32 cell = first; cell < end; ++cell) matrix.entries.push_back({i, cell});
    }
  }
  return matrix;
}

/// `x` {inner, 1, columns, outer} gives {inner, 1, rows, outer}. The rows are padded to one number of taps with an
/// index that is out of range, and so reads 0.
Tensor multiply(const SparseMatrix &matrix, const Tensor &x) {
  std::vector<u32> counts(matrix.rows);
  for (const SparseMatrix::Entry &entry : matrix.entries) ++counts[entry.row];
  const u32 taps = std::ranges::max(counts);
  // Each table lies in the order in which a loop reads it.
  const bool is_unrolled = taps <= ops::MOST_UNROLLED;
  const ops::Strides strides{0, is_unrolled ? matrix.rows : 1, is_unrolled ? 1 : taps};
  const Shape table{1, taps, matrix.rows};
  std::vector<u32> columns(table.size(), matrix.columns);
  std::vector<float> weights(table.size(), 1);
  std::ranges::fill(counts, 0);
  for (const auto &[row, column, weight] : matrix.entries) {
    const u32 cell = counts[row]++ * strides[1] + row * strides[2];
    columns[cell] = column;
    weights[cell] = weight;
  }

  constexpr ops::Unrolled TAPS{1, 1};
  std::vector<Tensor> terms = TAPS.parts(ops::strided(ops::indices(x.device(), table, columns), table, strides));
  for (Tensor &term : terms) term = ops::gather(x, term, 2);
  if (std::ranges::any_of(weights, [](float weight) { return weight != 1; })) {
    const std::vector<Tensor> factors =
        TAPS.parts(ops::strided(ops::upload(x.device(), table, weights.data()), table, strides));
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = terms[i] * factors[i];
  }
  return TAPS.reduce(Op::ADD, terms);
}

/// {1, 1, outputs}.
Tensor window_lengths(Device &device, const AdaptiveWindows &windows) {
  std::vector<float> lengths(windows.outputs);
  for (u32 i = 0; i < windows.outputs; ++i) lengths[i] = static_cast<float>(windows.end(i) - windows.first(i));
  return ops::upload(device, {1, 1, windows.outputs}, lengths.data());
}

/// Gives one dim of `x` the `size`, in x's layout. For a gradient, that is the size of the operation's argument.
Tensor resample_along(Filter filter, const Tensor &x, u32 dim, u32 size, bool is_gradient) {
  const Shape shape = x.shape();
  if (shape[dim] == size) return x;
  const ops::ImageOrder layout{dim < 2 && ops::is_channels_last(x)};
  const u32 inner = shape.lower_volume(dim) * (layout.is_channels_last ? shape[2] : 1);
  Tensor lines = layout.reshape(x, {inner, 1, shape[dim], shape.size() / inner / shape[dim]});

  const u32 inputs = is_gradient ? size : shape[dim], outputs = is_gradient ? shape[dim] : size;
  SparseMatrix matrix = matrix_of(filter, inputs, outputs);
  const auto averaged = [&](const Tensor &sums) {
    return filter == Filter::WINDOW_MEAN ? sums / window_lengths(x.device(), {inputs, outputs}) : sums;
  };
  if (is_gradient) matrix.transpose();
  lines = is_gradient ? multiply(matrix, averaged(lines)) : averaged(multiply(matrix, lines));
  return layout.restore(lines, shape.resize_dim(dim, size));
}

/// Gives the first `rank` dims of `x` the sizes that they have in `wanted`.
Tensor resample(Filter filter, Tensor x, u32 rank, const Shape &wanted, bool is_gradient) {
  // Dim 0 is gathered element by element, so it takes its turn while the image is small.
  const bool grows = wanted.lower_volume(rank) > x.shape().lower_volume(rank);
  for (u32 turn = 0; turn < rank; ++turn) {
    const u32 dim = grows ? turn : rank - 1 - turn;
    x = resample_along(filter, x, dim, wanted[dim], is_gradient);
  }
  return x;
}

/// If each pixel is just repeated, the windows of the result that hold its copies. Views then do the work.
std::optional<ops::Windows> windows_of_repeats(const Resample &operation, const Shape &images) {
  if (operation.filter != Filter::NEAREST || operation.sizes.size() != 2 || images.depth() > 3) return std::nullopt;
  ops::Windows windows{};
  for (const u32 dim : {0, 1}) {
    const u32 size = operation.sizes[dim], factor = size / images[dim];
    if (size % images[dim] != 0) return std::nullopt;
    windows[dim] = {size, images[dim], factor, 0, static_cast<ops::i32>(factor), 1};
  }
  return windows;
}

}  // namespace

Tensor Resample::forward(Forward &f) const {
  if (const auto windows = windows_of_repeats(*this, f.x(0).shape())) return spread_over_windows(f.x(0), *windows);
  return resample(filter, f.x(0), static_cast<u32>(sizes.size()), Shape(sizes), false);
}

void Resample::backward(Backward &b) const {
  const Shape images = b.gx(0).shape();
  const auto windows = windows_of_repeats(*this, images);
  b.gx(0).add(windows ? sum_windows(b.gy(), *windows)
                      : resample(filter, b.gy(), static_cast<u32>(sizes.size()), images, true));
}

}  // namespace primitiv::autodiff
