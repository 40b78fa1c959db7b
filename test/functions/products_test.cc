// Matrix products, convolution and max pooling, against plain loops.
#include <cfloat>

#include "test/support/tables.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Products);

/// An argument, and the gradient that a plain loop finds for it.
struct Operand {
  Operand(const Shape &shape, u32 seed)
      : shape(shape), values(random_floats(shape.size(), seed)), gradient(shape.size()), variable(shape, values) {}

  std::size_t at(u32 sample, u32 i, u32 j, u32 k = 0, u32 l = 0) const {
    return i + shape[0] * (j + shape[1] * (k + shape[2] * (l + shape[3] * (sample % shape.batch()))));
  }
  void expect_gradient() const { EXPECT_TRUE(near(variable.gradient(), {gradient.begin(), gradient.end()}, 1e-4)); }

  Shape shape;
  Floats values;
  std::vector<double> gradient;
  Variable variable;
};

/// Calls `visit(position, sample, i, j, k)` for each element, in storage order.
void each_element(const Shape &shape, const std::function<void(u32, u32, u32, u32, u32)> &visit) {
  for (u32 p = 0; p < shape.size(); ++p) {
    visit(p, p / shape.volume(), p % shape[0], p / shape[0] % shape[1], p / shape[0] / shape[1] % shape[2]);
  }
}

/// A result whose elements are sums of products, and the weights that stand for its gradient.
struct Result {
  explicit Result(const Shape &shape) : shape(shape), sums(shape.size()), weights(random_floats(shape.size(), 3)) {}

  void add(u32 position, Operand &a, std::size_t in_a, Operand &b, std::size_t in_b) {
    sums[position] += double{a.values[in_a]} * b.values[in_b];
    a.gradient[in_a] += double{weights[position]} * b.values[in_b];
    b.gradient[in_b] += double{weights[position]} * a.values[in_a];
  }
  void expect_and_differentiate(const Node &y) const {
    ASSERT_TRUE(holds(y, shape, {sums.begin(), sums.end()}, 1e-4));
    (y * node(shape, weights)).backward();
  }

  Shape shape;
  std::vector<double> sums;
  Floats weights;
};

void check_matmul(const Shape &a_shape, const Shape &b_shape) {
  SCOPED_TRACE(a_shape.to_string() + " " + b_shape.to_string());
  Operand a(a_shape, 1), b(b_shape, 2);
  Result y(Shape({a_shape[0], b_shape[1]}, std::max(a_shape.batch(), b_shape.batch())));
  each_element(y.shape, [&](u32 p, u32 n, u32 i, u32 j, u32) {
    for (u32 k = 0; k < a_shape[1]; ++k) y.add(p, a, a.at(n, i, k), b, b.at(n, k, j));
  });
  y.expect_and_differentiate(F::matmul(a.variable(), b.variable()));
  a.expect_gradient();
  b.expect_gradient();
  Graph::get_default().clear();
}

struct Axis {
  u32 padding, stride, dilation = 1;

  /// 0 if the window does not fit.
  u32 outputs(u32 inputs, u32 taps) const {
    const u32 span = (taps - 1) * dilation + 1;
    return span > inputs + 2 * padding ? 0 : (inputs + 2 * padding - span) / stride + 1;
  }
  /// Wraps to a huge number in the padding before the image.
  u32 input(u32 output, u32 tap) const { return output * stride - padding + tap * dilation; }
};

std::string describe(const Shape &x, const Shape &window, Axis u, Axis v) {
  return x.to_string() + " " + window.to_string() + " " +
         testing::PrintToString(Ids{u.padding, v.padding, u.stride, v.stride, u.dilation, v.dilation});
}

void check_conv2d(const Shape &xs, const Shape &ws, Axis u, Axis v) {
  SCOPED_TRACE(describe(xs, ws, u, v));
  Operand x(xs, 1), w(ws, 2);
  Result y(Shape({u.outputs(xs[0], ws[0]), v.outputs(xs[1], ws[1]), ws[3]}, std::max(xs.batch(), ws.batch())));
  each_element(y.shape, [&](u32 p, u32 n, u32 i, u32 j, u32 m) {
    for (u32 tap = 0; tap < ws.lower_volume(3); ++tap) {
      const u32 a = tap % ws[0], b = tap / ws[0] % ws[1], c = tap / ws[0] / ws[1];
      if (u.input(i, a) >= xs[0] || v.input(j, b) >= xs[1]) continue;
      y.add(p, x, x.at(n, u.input(i, a), v.input(j, b), c), w, w.at(n, ws[0] - 1 - a, ws[1] - 1 - b, c, m));
    }
  });
  y.expect_and_differentiate(
      F::conv2d(x.variable(), w.variable(), u.padding, v.padding, u.stride, v.stride, u.dilation, v.dilation));
  x.expect_gradient();
  w.expect_gradient();
  Graph::get_default().clear();
}

void check_max_pool2d(const Shape &xs, const Shape &window, Axis u, Axis v) {
  SCOPED_TRACE(describe(xs, window, u, v));
  Operand x(xs, 1);
  // Few distinct values make ties common.
  for (float &value : x.values) value = std::round(3 * value);
  x.variable.parameter().value().reset_by_vector(x.values);
  Result y(Shape({u.outputs(xs[0], window[0]), v.outputs(xs[1], window[1]), xs[2]}, xs.batch()));
  each_element(y.shape, [&](u32 p, u32 n, u32 i, u32 j, u32 c) {
    y.sums[p] = -FLT_MAX;
    double *winner = nullptr;
    for (u32 tap = 0; tap < window.volume(); ++tap) {
      const u32 row = u.input(i, tap % window[0]), column = v.input(j, tap / window[0]);
      if (row >= xs[0] || column >= xs[1] || x.values[x.at(n, row, column, c)] <= y.sums[p]) continue;
      y.sums[p] = x.values[x.at(n, row, column, c)];
      winner = &x.gradient[x.at(n, row, column, c)];
    }
    if (winner != nullptr) *winner += y.weights[p];
  });
  y.expect_and_differentiate(
      F::max_pool2d(x.variable(), window[0], window[1], u.padding, v.padding, u.stride, v.stride));
  x.expect_gradient();
  Graph::get_default().clear();
}

/// Every padding up to 3, and stride and dilation up to these.
std::vector<Axis> all_axes(u32 strides, u32 dilations) {
  std::vector<Axis> axes(4 * strides * dilations);
  for (u32 i = 0; i < axes.size(); ++i) axes[i] = {i % 4, 1 + i / 4 % strides, 1 + i / 4 / strides};
  return axes;
}

/// Each setting of one axis meets every setting of the other, or on a device that compiles kernels one other.
void each_pair(const std::vector<Axis> &axes, const std::function<void(Axis, Axis)> &check) {
  const bool compiles = uses_gpu_back_end(Device::get_default());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    for (std::size_t j = 0; j < (compiles ? 1 : axes.size()); ++j) check(axes[i], axes[(5 * i + 3 + j) % axes.size()]);
  }
}

TEST_P(Products, GiveWorkedExamples) {
  const Array image = {{3, 2}, counting(6)};
  expect_results({
      {FORM(F::matmul(x[0], x[1])), {image, {{2}, {1, 10}}}, {{3}, {41, 52, 63}}},
      {FORM(F::matmul(x[0], x[1])), {{{}, {2}}, {{}, {3}}}, {{}, {6}}},
      {FORM(F::conv2d(x[0], x[1], 0, 0, 1, 1, 1, 1)), {image, {{2, 2}, {1, 10, 100, 1000}}}, {{2}, {1245, 2356}}},
      {FORM(F::max_pool2d(x[0], 2, 2, 0, 0, 1, 1)), {image}, {{2}, {5, 6}}},
      {FORM(F::max_pool2d(x[0], 2, 2, 0, 0, 2, 2)), {{{2, 2}, {1, 7, 7, 7}}}, {{}, {7}}, {0, 1, 0, 0}},
      {FORM(F::max_pool2d(x[0], 2, 1, 0, 0, 1, 1)), {{{3}, {1, 7, 2}}}, {{2}, {7, 7}}, {0, 2, 0}},
      {FORM(F::max_pool2d(x[0], 1, 1, 1, 0, 1, 1)), {{{}, {-5}}}, {{3}, {-FLT_MAX, -5, -FLT_MAX}}, {1}},
      {FORM(F::max_pool2d(x[0], 2, 1, 0, 0, 1, 1)), {{{2}, {1, NOT_A_NUMBER}}}, {{}, {NOT_A_NUMBER}}},
  });
}

TEST_P(Products, MultiplyMatricesLikeAPlainLoop) {
  for (const Ids &sizes : {Ids{1, 1, 1}, {1, 7, 1}, {5, 1, 3}, {7, 5, 1}, {3, 9, 5}, {129, 67, 35}, {10, 1031, 3}}) {
    for (const Ids &batches : {Ids{1, 1}, {1, 3}, {3, 1}, {3, 3}}) {
      check_matmul(Shape({sizes[0], sizes[1]}, batches[0]), Shape({sizes[1], sizes[2]}, batches[1]));
    }
  }
}

TEST_P(Products, ConvolveLikeAPlainLoopWithEverySetting) {
  each_pair(all_axes(3, 3), [](Axis u, Axis v) { check_conv2d(Shape({9, 7, 2}, 2), {3, 2, 2, 3}, u, v); });
}

TEST_P(Products, ConvolveLikeAPlainLoopAtAwkwardSizes) {
  check_conv2d({}, {}, {0, 1}, {0, 1});
  check_conv2d({2, 3}, {4, 5}, {1, 1}, {1, 1});
  check_conv2d(Shape({5, 4, 3}, 2), {1, 1, 3, 2}, {0, 2}, {0, 1});
  check_conv2d({5, 4, 2}, Shape({2, 3, 2, 3}, 3), {1, 2}, {0, 1});
  check_conv2d(Shape({5, 4, 2}, 3), Shape({2, 3, 2, 3}, 3), {1, 1}, {2, 2});
  check_conv2d(Shape({28, 28}, 3), {5, 5, 1, 8}, {2, 1}, {2, 1});
  check_conv2d(Shape({13, 10, 19}, 3), {3, 3, 19, 37}, {1, 1}, {1, 1});
  check_conv2d(Shape({8, 8, 32}, 2), {3, 3, 32, 32}, {1, 1}, {1, 1});
  check_conv2d(Shape({16, 16, 8}, 2), {3, 3, 8, 16}, {1, 2}, {1, 2});
}

TEST_P(Products, PoolLikeAPlainLoop) {
  each_pair(all_axes(4, 1), [](Axis u, Axis v) { check_max_pool2d(Shape({7, 6, 2}, 2), {3, 2}, u, v); });
  check_max_pool2d({5, 7, 2}, {3, 2}, {1, 2}, {0, 1});
  check_max_pool2d(Shape({28, 28, 8}, 3), {2, 2}, {0, 2}, {0, 2});
  check_max_pool2d(Shape({29, 27, 3}, 3), {2, 2}, {0, 2}, {0, 2});
  check_max_pool2d(Shape({15, 13, 3}, 2), {15, 13}, {0, 1}, {0, 1});
}

TEST_P(Products, HaveRightGradients) {
  expect_right_gradients({
      {FORM(F::matmul(x[0], x[1])), {{3, 5}, Shape({5, 2}, 3)}},
      {FORM(F::matmul(F::transpose(x[0]), x[1])), {Shape({5, 3}, 3), {5, 2}}},
      {FORM(F::matmul(x[0], F::tanh(F::matmul(x[0], x[1])))), {{3, 3}, Shape({3}, 2)}},
      {FORM(F::matmul(x[0], x[0])), {Shape({3, 3}, 2)}},
      {FORM(F::conv2d(x[0], x[1], 1, 2, 2, 1, 1, 2)), {Shape({5, 4, 2}, 2), {2, 3, 2, 3}}},
      {FORM(F::conv2d(x[0], x[1], 0, 1, 1, 1, 1, 1)), {{5, 4, 2}, Shape({2, 3, 2, 3}, 2)}},
      {FORM(F::max_pool2d(x[0], 3, 2, 1, 0, 2, 1)), {Shape({5, 7, 2}, 2)}},
  });
}

TEST_P(Products, RefuseBadArguments) {
  const Shape image({4, 4, 2}, 2), kernel({3, 3, 2, 5});
  expect_errors({
      {FORM(F::matmul(x[0], x[1])), {{3, 4}, {5, 2}}},
      {FORM(F::matmul(x[0], x[1])), {{3, 4, 2}, {4, 2}}},
      {FORM(F::matmul(x[0], x[1])), {{3, 4}, {4, 2, 2}}},
      {FORM(F::matmul(x[0], x[1])), {Shape({3, 4}, 2), Shape({4}, 3)}},
      {FORM(F::matmul(x[0], x[1])), {{65536}, {1, 65536}}},
      {FORM(F::conv2d(x[0], x[1], 0, 0, 1, 1, 1, 1)), {{4, 4, 2, 2}, kernel}},
      {FORM(F::conv2d(x[0], x[1], 0, 0, 1, 1, 1, 1)), {image, {3, 3, 2, 5, 2}}},
      {FORM(F::conv2d(x[0], x[1], 0, 0, 1, 1, 1, 1)), {image, {3, 3, 3, 5}}},
      {FORM(F::conv2d(x[0], x[1], 0, 0, 1, 1, 1, 1)), {image, kernel.resize_batch(3)}},
      {FORM(F::conv2d(x[0], x[1], 0, 0, 0, 1, 1, 1)), {image, kernel}},
      {FORM(F::conv2d(x[0], x[1], 0, 0, 1, 0, 1, 1)), {image, kernel}},
      {FORM(F::conv2d(x[0], x[1], 0, 0, 1, 1, 0, 1)), {image, kernel}},
      {FORM(F::conv2d(x[0], x[1], 0, 0, 1, 1, 1, 0)), {image, kernel}},
      {FORM(F::conv2d(x[0], x[1], 0, 1, 1, 1, 2, 1)), {image, kernel}},
      {FORM(F::conv2d(x[0], x[1], 1, 0, 1, 1, 1, 2)), {image, kernel}},
      {FORM(F::conv2d(x[0], x[1], 0, 0, 1, 1, 1U << 31, 1)), {image, kernel}},
      {FORM(F::conv2d(x[0], x[1], 1U << 31, 0, 1, 1, 1, 1)), {image, kernel}},
      {FORM(F::max_pool2d(x[0], 2, 2, 0, 0, 1, 1)), {{4, 4, 2, 2}}},
      {FORM(F::max_pool2d(x[0], 0, 2, 0, 0, 1, 1)), {image}},
      {FORM(F::max_pool2d(x[0], 2, 0, 0, 0, 1, 1)), {image}},
      {FORM(F::max_pool2d(x[0], 2, 2, 0, 0, 0, 1)), {image}},
      {FORM(F::max_pool2d(x[0], 2, 2, 0, 0, 1, 0)), {image}},
      {FORM(F::max_pool2d(x[0], 5, 2, 0, 1, 1, 1)), {image}},
      {FORM(F::max_pool2d(x[0], 2, 7, 0, 1, 1, 1)), {image}},
  });
}

}  // namespace
}  // namespace primitiv::test
