#include "primitiv/functions/matmul.h"

#include "primitiv/functions/windows.h"

namespace primitiv::functions {
namespace {

using namespace detail;

constexpr float INFINITE = std::numeric_limits<float>::infinity();

/// The index in its plane of each window's first largest cell; no index for a window of padding alone.
Tensor winners(const Tensor &cells, const Tensor &largest, const ops::Windows &windows) {
  const Tensor indices = window_cells(cell_indices(cells.device(), windows), windows, INFINITE);
  return ops::reduce(Op::MIN, ops::select(ops::map(Op::ATTAINS, cells, largest), indices, INFINITE), FIRST_TAP,
                     LAST_TAP);
}

Tensor unpool(const Tensor &gy, const Tensor &winners, const Shape &shape, const ops::Windows &windows) {
  const auto &[w0, w1] = windows;
  const Planes planes(winners);
  const ops::ImageOrder &layout = planes.layout;
  if (tiles(windows)) {
    const Shape outputs = planes.outputs(windows), within{1, w0.taps, w0.output, w1.taps, w1.output};
    const Tensor cells = ops::reshape(cell_indices(gy.device(), windows), within);
    const Tensor wins = ops::map(Op::EQUAL, cells, layout.reshape(winners, outputs));
    return layout.restore(ops::select(wins, layout.reshape(gy, outputs), 0.0f), shape);
  }
  const Shape outputs{planes.inner, w0.output * w1.output, planes.count};
  const Tensor zeros = ops::constant(gy.device(), outputs.resize_dim(1, w0.input * w1.input), 0);
  return layout.restore(ops::scatter_add(zeros, layout.reshape(gy, outputs), layout.reshape(winners, outputs), 1),
                        shape);
}

}  // namespace

template <NodeOrTensor Var>
Var matmul(const Var &a, const Var &b) {
  const Shape sa = a.shape(), sb = b.shape();
  PRIMITIV_REQUIRE(sa.is_matrix() && sb.is_matrix(), "matmul: depths must be at most 2, got {} and {}", sa.to_string(),
                   sb.to_string());
  PRIMITIV_REQUIRE(sa[1] == sb[0], "matmul: inner sizes must agree, got {} and {}", sa.to_string(), sb.to_string());
  return apply<Var>(
      {"matmul", Shape({sa[0], sb[1]}, common_batch("matmul", sa, sb)), KEEP_X, {Promotion::PRODUCT}, by_sample()},
      {&a, &b}, [](Forward &f) { return ops::matmul(f.x(0), f.x(1)); }, matmul_backward);
}
template Node matmul(const Node &, const Node &);
template Tensor matmul(const Tensor &, const Tensor &);

template <NodeOrTensor Var>
Var max_pool2d(const Var &x, u32 window0, u32 window1, u32 padding0, u32 padding1, u32 stride0, u32 stride1) {
  const Pooling pool = pooling("max_pool2d", x.shape(), window0, window1, padding0, padding1, stride0, stride1);
  const bool has_empty_windows = padding0 >= window0 || padding1 >= window1;
  return apply<Var>(
      {.name = "max_pool2d", .shape = pool.result, .batching = pool.batching}, {&x},
      [=](Forward &f) {
        const Planes planes(f.x(0));
        const Shape result = pool.result.resize_batch(f.x(0).shape().batch());
        const Tensor cells = window_cells(planes.of(f.x(0)), pool.windows, -INFINITE);
        const Tensor largest = ops::reduce(Op::MAX, cells, FIRST_TAP, LAST_TAP);
        const Tensor first = winners(cells, largest, pool.windows);
        f.save(planes.layout.restore(first, result));
        if (!has_empty_windows) return planes.layout.restore(largest, result);
        const Tensor is_empty = ops::map(Op::EQUAL, first, INFINITE);
        return planes.layout.restore(ops::select(is_empty, std::numeric_limits<float>::lowest(), largest), result);
      },
      [windows = pool.windows](Backward &b) { b.gx(0).add(unpool(b.gy(), b.saved[0], b.gx(0).shape(), windows)); });
}
PRIMITIV_FOR_BOTH(max_pool2d, u32, u32, u32, u32, u32, u32)

}  // namespace primitiv::functions
