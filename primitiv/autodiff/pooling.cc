#include "primitiv/autodiff/pooling.h"

#include <algorithm>
#include <limits>
#include "primitiv/tensor/ops/conv/convolution.h"

#include "primitiv/tensor/ops/arithmetic.h"
#include "primitiv/tensor/ops/conv/planes.h"

namespace primitiv::autodiff {
namespace {

using namespace ops::arithmetic;
using ops::FIRST_TAP;
using ops::LAST_TAP;
using ops::Planes;
using ops::Windows;

constexpr float INFINITE = std::numeric_limits<float>::infinity();

Shape pooled_shape(const Shape &images, const Windows &windows) {
  return Shape({windows[0].output, windows[1].output, images[2]}, images.batch());
}

/// The index code, within its plane, of each window's first largest cell. A window of padding alone gets infinity.
Tensor argmax_of_windows(const Tensor &cells, const Tensor &largest, const Windows &windows) {
  const Tensor indices = ops::window_cells(ops::cell_indices(cells.device(), windows), windows, INFINITE);
  return ops::reduce(Op::MIN, ops::select(ops::map(Op::ATTAINS, cells, largest), indices, INFINITE), FIRST_TAP,
                     LAST_TAP);
}

float weight_of_cell(const Windows &windows) {
  return 1 / (static_cast<float>(windows[0].taps) * static_cast<float>(windows[1].taps));
}

}  // namespace

Tensor MaxPool::forward(Forward &f) const {
  const Planes planes(f.x(0));
  const Shape result = pooled_shape(f.x(0).shape(), windows);
  const Tensor cells = ops::window_cells(planes.of(f.x(0)), windows, -INFINITE);
  const Tensor largest = ops::reduce(Op::MAX, cells, FIRST_TAP, LAST_TAP);
  const Tensor argmax = argmax_of_windows(cells, largest, windows);
  f.save(planes.layout.restore(argmax, result));
  const auto may_be_empty = [](const plan::Window &window) { return static_cast<u32>(-window.origin) >= window.taps; };
  if (std::ranges::none_of(windows, may_be_empty)) return planes.layout.restore(largest, result);
  const Tensor is_empty = equal(argmax, INFINITE);
  return planes.layout.restore(ops::select(is_empty, std::numeric_limits<float>::lowest(), largest), result);
}

void MaxPool::backward(Backward &b) const {
  const auto &[w0, w1] = windows;
  const Tensor &gy = b.gy(), &argmax = b.saved[0];
  const Planes planes(argmax);
  const ops::ImageOrder &layout = planes.layout;
  if (ops::tile_exactly(windows)) {
    // Each cell lies in one window, so a comparison serves in place of a scatter.
    const Shape outputs = planes.outputs(windows), within{1, w0.taps, w0.output, w1.taps, w1.output};
    const Tensor cells = ops::reshape(ops::cell_indices(gy.device(), windows), within);
    const Tensor is_largest = equal(cells, layout.reshape(argmax, outputs));
    return b.gx(0).add(layout.restore(ops::select(is_largest, layout.reshape(gy, outputs), 0.f), b.gx(0).shape()));
  }
  const Shape outputs{planes.inner, w0.output * w1.output, planes.count};
  const Tensor zeros = ops::constant(gy.device(), outputs.resize_dim(1, w0.input * w1.input), 0);
  const Tensor sums = ops::scatter_add(zeros, layout.reshape(gy, outputs), layout.reshape(argmax, outputs), 1);
  b.gx(0).add(layout.restore(sums, b.gx(0).shape()));
}

Tensor AveragePool::forward(Forward &f) const {
  const Planes planes(f.x(0));
  const Tensor sums = ops::reduce(Op::ADD, ops::window_cells(planes.of(f.x(0)), windows, 0), FIRST_TAP, LAST_TAP);
  return planes.layout.restore(sums, pooled_shape(f.x(0).shape(), windows)) * weight_of_cell(windows);
}

// Each cell gets the sum over the windows that cover it.
void AveragePool::backward(Backward &b) const {
  const auto &[w0, w1] = windows;
  const Shape images = b.gx(0).shape();
  const Tensor g = b.gy() * weight_of_cell(windows);
  if (ops::tile_exactly(windows)) {
    const Planes planes(g);
    const Tensor outputs = planes.layout.reshape(g, planes.outputs(windows));
    return b.gx(0).add(planes.layout.restore(ops::expand(outputs, planes.cells(windows)), images));
  }
  const Tensor outputs = ops::reshape(g, Shape({w0.output, w1.output}, images[2] * images.batch()));
  const Tensor ones = ops::constant(g.device(), {w0.taps, w1.taps}, 1);
  b.gx(0).add(
      ops::reshape(ops::Convolution{2, {windows[0], windows[1]}, 1}.image_gradient(outputs, ones, Type::F32), images));
}

}  // namespace primitiv::autodiff
