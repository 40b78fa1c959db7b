#include "primitiv/functions/linear_maps.h"

#include "primitiv/functions/windows.h"
#include "primitiv/tensor/ops/conv/channel_rows.h"

namespace primitiv::functions {
namespace {

using namespace detail;

/// Gives each cell of the images the sum of `g` over the windows that cover it.
Tensor sum_over_windows(const Tensor &g, const Shape &images, const ops::Windows &windows) {
  const auto &[w0, w1] = windows;
  if (tiles(windows)) {
    const Planes planes(g);
    const Tensor outputs = planes.layout.reshape(g, planes.outputs(windows));
    return planes.layout.restore(ops::expand(outputs, planes.cells(windows)), images);
  }
  const Tensor outputs = ops::reshape(g, Shape({w0.output, w1.output}, images[2] * images.batch()));
  return ops::reshape(
      ops::convolve_image_gradient(outputs, ops::constant(g.device(), {w0.taps, w1.taps}, 1), windows, Type::F32),
      images);
}

template <NodeOrTensor Var>
Var products(const char *name, const Var &a, const Var &b, Promotion gives = Promotion::PRODUCT) {
  const Shape sa = a.shape(), sb = b.shape();
  PRIMITIV_REQUIRE(sa[1] == sb[0], "{}: inner sizes must agree, got {} and {}", name, sa.to_string(), sb.to_string());
  Shape shape({sa[0], sb[1]}, common_batch(name, sa, sb));
  for (u32 dim = 2; dim < std::max(sa.depth(), sb.depth()); ++dim) {
    PRIMITIV_REQUIRE(sa[dim] == sb[dim] || sa[dim] == 1 || sb[dim] == 1,
                     "{}: the sizes of dim {} must be equal or 1, got {} and {}", name, dim, sa.to_string(),
                     sb.to_string());
    shape.update_dim(dim, std::max(sa[dim], sb[dim]));
  }
  return apply<Var>(
      {name, shape, KEEP_X, {gives}, by_sample()}, {&a, &b}, [](Forward &f) { return ops::matmul(f.x(0), f.x(1)); },
      matmul_backward);
}

}  // namespace

template <NodeOrTensor Var>
Var linear(const Var &x, const Var &weight, const Var &bias) {
  const Shape matrix = weight.shape();
  PRIMITIV_REQUIRE(matrix.is_matrix(), "linear: the weight must be a matrix, got {}", matrix.to_string());
  PRIMITIV_REQUIRE(!bias.valid() || bias.shape() == Shape({matrix[0]}),
                   "linear: the weight {} needs a bias of [{}]x1, got {}", matrix.to_string(), matrix[0],
                   bias.shape().to_string());
  if (!bias.valid()) return products("linear", weight, x);
  // The bias is added before the product is rounded.
  require_numbers("linear", typing_of(bias).type);
  TypeInference factors({Promotion::PRODUCT});
  const Typing typing = factors.add(typing_of(weight)).add(typing_of(x)).result("linear", x.device());
  return add_to_channels("linear", products("linear", weight, x, Promotion::STATISTIC), bias, 0,
                         TypeRule::exactly(typing));
}
template Node linear(const Node &, const Node &, const Node &);
template Tensor linear(const Tensor &, const Tensor &, const Tensor &);

template <NodeOrTensor Var>
Var batched_matmul(const Var &a, const Var &b) {
  return products("batched_matmul", a, b);
}
template Node batched_matmul(const Node &, const Node &);
template Tensor batched_matmul(const Tensor &, const Tensor &);

template <NodeOrTensor Var>
Var avg_pool2d(const Var &x, u32 window0, u32 window1, u32 padding0, u32 padding1, u32 stride0, u32 stride1) {
  const Pooling pool = pooling("avg_pool2d", x.shape(), window0, window1, padding0, padding1, stride0, stride1);
  const float share = 1 / (static_cast<float>(window0) * static_cast<float>(window1));
  return apply<Var>(
      {.name = "avg_pool2d", .shape = pool.result, .batching = pool.batching}, {&x},
      [=](Forward &f) {
        const Planes planes(f.x(0));
        const Tensor cells = window_cells(planes.of(f.x(0)), pool.windows, 0);
        const Shape result = pool.result.resize_batch(f.x(0).shape().batch());
        return planes.layout.restore(ops::reduce(Op::ADD, cells, FIRST_TAP, LAST_TAP), result) * share;
      },
      [=](Backward &b) { b.gx(0).add(sum_over_windows(b.gy() * share, b.gx(0).shape(), pool.windows)); });
}
PRIMITIV_FOR_BOTH(avg_pool2d, u32, u32, u32, u32, u32, u32)

}  // namespace primitiv::functions
