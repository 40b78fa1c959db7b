#include "primitiv/autodiff/pooling.h"

#include <algorithm>
#include <limits>

#include "primitiv/autodiff/adaptive_windows.h"
#include "primitiv/base/rounding.h"
#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/conv/planes.h"
#include "primitiv/tensor/ops/unrolled.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;
using ops::Planes;
using ops::Windows;

constexpr float INFINITE = std::numeric_limits<float>::infinity();
constexpr ops::Unrolled TAPS{ops::FIRST_TAP, ops::LAST_TAP};

Shape pooled_shape(const Shape &images, const Windows &windows) {
  return Shape({windows[0].output, windows[1].output, images[2]}, images.batch());
}

/// The parts of `ops::window_cells`. Windows that are runs of memory, some way apart, are read faster as whole rows.
std::vector<Tensor> taps_of(const Tensor &cells, const Windows &windows, u32 inner) {
  constexpr ops::i32 SHORTEST_ROW = 4;
  const bool are_rows = inner == 1 && windows[1].taps == 1 && windows[0].stride >= SHORTEST_ROW;
  return are_rows ? std::vector{cells} : TAPS.parts(cells);
}

/// The largest of each window's cells, and the lowest index code among the cells that attain it.
std::pair<Tensor, Tensor> max_and_argmax(const ops::Unrolled &taps, const std::vector<Tensor> &cells,
                                         std::vector<Tensor> indices) {
  const Tensor largest = taps.reduce(Op::MAX, cells);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    indices[i] = ops::select(ops::map(Op::ATTAINS, cells[i], largest), indices[i], INFINITE);
  }
  return {largest, taps.reduce(Op::MIN, indices)};
}

/// The gradient of max pooling over the first `rank` dims. `argmax` counts the cells of those dims in storage order.
Tensor scatter_to_argmax(const Tensor &gy, const Tensor &argmax, u32 rank, const Shape &images) {
  const ops::ImageOrder layout{rank == 2 && ops::is_channels_last(argmax)};
  const u32 inner = layout.is_channels_last ? images[2] : 1, cells = images.lower_volume(rank);
  const Shape outputs{inner, gy.shape().lower_volume(rank), images.size() / inner / cells};
  const Tensor zeros = ops::constant(gy.device(), outputs.resize_dim(1, cells), 0);
  return layout.restore(ops::scatter_add(zeros, layout.reshape(gy, outputs), layout.reshape(argmax, outputs), 1),
                        images);
}

float weight_of_cell(const Windows &windows) {
  return 1 / (static_cast<float>(windows[0].taps) * static_cast<float>(windows[1].taps));
}

/// The windows along one dim, seen from the cells. The padded cells are cut into `runs` of one stride each. Those of
/// run q lie in the windows from q - overlap + 1 to q, except that the first of these may end within the run.
struct Coverage {
  explicit Coverage(const plan::Window &window)
      : padding(-window.origin),
        stride(window.output > 1 ? window.stride : std::max(window.taps, window.input + padding)),
        overlap(divide_up(window.taps, stride)),
        in_first(window.taps - (overlap - 1) * stride),
        runs(divide_up(window.input + padding, stride)),
        margin(std::max(overlap - 1, runs - std::min(runs, window.output))) {}

  /// {stride, overlap}: 1 where a cell of a run lies in that window.
  std::vector<float> mask() const {
    std::vector<float> all(std::size_t{stride} * overlap, 1);
    std::fill(all.begin() + in_first, all.begin() + stride, 0.0f);
    return all;
  }

  u32 padding, stride, overlap;
  u32 in_first;  ///< How many cells of a run lie in the first of its windows.
  u32 runs;
  u32 margin;  ///< How many windows of zeros are needed on each side.
};

}  // namespace

Tensor sum_windows(const Tensor &x, const Windows &windows) {
  const Planes planes(x);
  const Tensor sums = TAPS.reduce(Op::ADD, taps_of(ops::window_cells(planes.of(x), windows, 0), windows, planes.inner));
  return planes.layout.restore(sums, pooled_shape(x.shape(), windows));
}

Tensor spread_over_windows(const Tensor &y, const Windows &windows) {
  constexpr ops::Unrolled OVERLAPS{6, 7};
  const std::array<Coverage, 2> coverage{Coverage(windows[0]), Coverage(windows[1])};
  const auto &[c0, c1] = coverage;
  const Planes planes(y);
  const Tensor padded = ops::framed(planes.of(y), c0.margin, c1.margin, 0);
  const u32 inner = planes.inner, line = inner * padded.shape()[1];
  const Shape shape{inner, c0.stride, c0.runs, c1.stride, c1.runs, planes.count, c0.overlap, c1.overlap};
  const u32 start = (c0.margin + 1 - c0.overlap) * inner + (c1.margin + 1 - c1.overlap) * line;
  std::vector<Tensor> terms =
      OVERLAPS.parts(ops::strided(padded, shape, {1, 0, inner, 0, line, padded.shape().volume(), inner, line}, start));
  for (const u32 dim : {0, 1}) {
    const Coverage &own = coverage[dim];
    if (own.in_first == own.stride) continue;
    const Shape along = Shape().resize_dim(1 + 2 * dim, own.stride).resize_dim(OVERLAPS.first + dim, own.overlap);
    const std::vector<Tensor> masks =
        OVERLAPS.parts(ops::expand(ops::upload(y.device(), along, own.mask().data()), shape));
    for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = ops::select(masks[i], terms[i], 0.f);
  }
  Tensor cells =
      ops::reshape(OVERLAPS.reduce(Op::ADD, terms), {inner, c0.stride * c0.runs, c1.stride * c1.runs, planes.count});
  for (const u32 dim : {0, 1}) {
    cells = ops::slice(cells, 1 + dim, coverage[dim].padding, coverage[dim].padding + windows[dim].input);
  }
  return planes.layout.restore(cells, Shape({windows[0].input, windows[1].input, y.shape()[2]}, y.shape().batch()));
}

// A window of padding alone has infinity for its index.
Tensor MaxPool::forward(Forward &f) const {
  const Planes planes(f.x(0));
  const Shape result = pooled_shape(f.x(0).shape(), windows);
  const Tensor cells = ops::window_cells(planes.of(f.x(0)), windows, -INFINITE);
  const Tensor indices = ops::window_cells(ops::cell_indices(f.device(), windows), windows, INFINITE);
  const auto [largest, argmax] =
      max_and_argmax(TAPS, taps_of(cells, windows, planes.inner), taps_of(indices, windows, planes.inner));
  f.save(planes.layout.restore(argmax, result));
  const auto may_be_empty = [](const plan::Window &window) { return static_cast<u32>(-window.origin) >= window.taps; };
  if (std::ranges::none_of(windows, may_be_empty)) return planes.layout.restore(largest, result);
  const Tensor is_empty = equal(argmax, INFINITE);
  return planes.layout.restore(ops::select(is_empty, std::numeric_limits<float>::lowest(), largest), result);
}

void MaxPool::backward(Backward &b) const {
  const Tensor &gy = b.gy(), &argmax = b.saved[0];
  if (!ops::tile_exactly(windows)) return b.gx(0).add(scatter_to_argmax(gy, argmax, 2, b.gx(0).shape()));
  // Each cell lies in one window, so a comparison serves in place of a scatter.
  const auto &[w0, w1] = windows;
  const Planes planes(argmax);
  const ops::ImageOrder &layout = planes.layout;
  const Shape outputs = planes.outputs(windows), within{1, w0.taps, w0.output, w1.taps, w1.output};
  const Tensor cells = ops::reshape(ops::cell_indices(gy.device(), windows), within);
  const Tensor is_largest = equal(cells, layout.reshape(argmax, outputs));
  b.gx(0).add(layout.restore(ops::select(is_largest, layout.reshape(gy, outputs), 0.f), b.gx(0).shape()));
}

Tensor AveragePool::forward(Forward &f) const { return sum_windows(f.x(0), windows) * weight_of_cell(windows); }

void AveragePool::backward(Backward &b) const {
  b.gx(0).add(spread_over_windows(b.gy() * weight_of_cell(windows), windows));
}

Tensor AdaptiveMaxPool::forward(Forward &f) const {
  const Tensor &x = f.x(0);
  const auto rank = static_cast<u32>(sizes.size());
  Shape result = x.shape(), plane;
  for (u32 dim = 0; dim < rank; ++dim) plane.update_dim(rank + dim, result[dim]);
  // The index of each cell of each window, as {taps..., outputs...}. A short window repeats its last cell.
  Tensor indices = ops::reshape(ops::positions(f.device(), {plane.size()}, 0), plane);
  for (u32 dim = 0; dim < rank; ++dim) {
    const AdaptiveWindows windows{result[dim], sizes[dim]};
    const u32 taps = windows.longest();
    std::vector<u32> cells;
    for (u32 output = 0; output < sizes[dim]; ++output) {
      const u32 first = windows.first(output), last = windows.end(output) - 1;
      for (u32 tap = 0; tap < taps; ++tap) cells.push_back(std::min(first + tap, last));
    }
    const Shape table = Shape().resize_dim(dim, taps).resize_dim(rank + dim, sizes[dim]);
    indices = ops::gather(indices, ops::indices(f.device(), table, cells), rank + dim);
    result.update_dim(dim, sizes[dim]);
  }

  constexpr ops::Unrolled LISTED_TAPS{1, 1};
  const ops::ImageOrder layout{rank == 2 && ops::is_channels_last(x)};
  const u32 inner = layout.is_channels_last ? result[2] : 1;
  const Tensor planes = layout.reshape(x, {inner, 1, plane.size(), x.shape().size() / inner / plane.size()});
  const std::vector<Tensor> taps =
      LISTED_TAPS.parts(ops::reshape(indices, {1, indices.shape().lower_volume(rank), result.lower_volume(rank)}));
  std::vector<Tensor> cells(taps.size());
  std::ranges::transform(taps, cells.begin(), [&](const Tensor &tap) { return ops::gather(planes, tap, 2); });
  const auto [largest, argmax] = max_and_argmax(LISTED_TAPS, cells, taps);
  f.save(layout.restore(argmax, result));
  return layout.restore(largest, result);
}

void AdaptiveMaxPool::backward(Backward &b) const {
  b.gx(0).add(scatter_to_argmax(b.gy(), b.saved[0], static_cast<u32>(sizes.size()), b.gx(0).shape()));
}

}  // namespace primitiv::autodiff
