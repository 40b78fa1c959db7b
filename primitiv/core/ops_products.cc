// The primitives that become products: matmul, convolution and its gradients.
#include <numeric>

#include "primitiv/core/access.h"

namespace primitiv::ops {
namespace {

using detail::Access;
using plan::Product;

/// `x` in the type that a product takes it in.
Tensor factor(const Tensor &x) {
  if (x.device().precision() == Precision::BF16) return cast(x, Type::BF16);
  return type_of(x) == Type::U8 ? cast(x, Type::F32) : x;
}

Tensor record_product(const Shape &shape, const Product &product, const Tensor &a, const Tensor &b) {
  detail::Recording recording(a.device(), plan::Instruction::Kind::PRODUCT, shape);
  const Precision precision = recording.instruction.product.precision;
  recording.instruction.product = product;
  recording.instruction.product.precision = precision;
  recording.read(a, plan::View::dense(1, Access::offset(a)));
  recording.read(b, plan::View::dense(1, Access::offset(b)));
  return recording.result();
}

/// How BLAS would describe the first two axes, if it could.
std::optional<plan::Matrix> as_matrix(const Tensor &x) {
  const Strides &strides = Access::strides(x);
  if (!Access::has_storage(x) || std::ranges::any_of(strides, [](u32 s) { return static_cast<i32>(s) < 0; })) return {};
  for (const u32 transposed : {0, 1}) {
    const u32 run = Access::shape(x)[transposed], count = Access::shape(x)[1 - transposed];
    const u32 leading = count == 1 ? run : strides[1 - transposed];
    if ((run == 1 || strides[transposed] == 1) && leading >= run) return plan::Matrix{transposed, leading, {0, 0}};
  }
  return {};
}

Tensor matrix(const Tensor &x) { return as_matrix(x) ? x : dense(x); }

/// Describes the axes beyond the first two as at most two strided batches; false if that is not possible.
bool set_batches(Product &product, const Shape &shape, const Tensor &a, const Tensor &b) {
  u32 levels = 0;
  u32 *const sizes = product.batches, *const in_a = product.a.batch_strides, *const in_b = product.b.batch_strides;
  for (u32 axis = 2; axis <= BATCH; ++axis) {
    if (extent(shape, axis) == 1) continue;
    const u32 step_a = Access::strides(a)[axis], step_b = Access::strides(b)[axis], last = levels - 1;
    if (levels == 0 || step_a != in_a[last] * sizes[last] || step_b != in_b[last] * sizes[last]) {
      if (levels == 2) return false;
      in_a[levels] = step_a;
      in_b[levels++] = step_b;
    }
    sizes[levels - 1] *= extent(shape, axis);
  }
  return true;
}

bool is_one_matrix(const Shape &shape) { return shape.is_matrix() && !shape.has_batch(); }

Shape with_matrix(const Shape &shape, u32 rows, u32 columns) {
  return shape.resize_dim(1, 1).resize_dim(0, rows).resize_dim(1, columns);
}

Product patch_product(Product::Form form, const Windows &windows, u32 channels) {
  Product product{};
  product.form = form;
  product.batches[0] = product.batches[1] = 1;
  std::ranges::copy(windows, product.windows);
  product.channels = channels;
  return product;
}

/// The inputs `first`, `first + stride`, ... of a convolution axis take their gradient from the taps `first_tap`,
/// `first_tap + period`, ... through `window`, whose stride is 1. So no product is spent on the zeros between outputs.
struct Residue {
  u32 first, first_tap, period;
  plan::Window window;
};

std::vector<Residue> residues(const plan::Window &forward) {
  const std::int64_t stride = forward.stride, step = forward.step, period = stride / std::gcd(stride, step);
  std::vector<Residue> all;
  for (u32 first = 0; first < std::min<u32>(forward.input, forward.stride); ++first) {
    const auto distance = [&](u32 tap) { return std::int64_t{first} - forward.origin - tap * step; };
    u32 tap = 0;
    while (tap < forward.taps && distance(tap) % stride != 0) ++tap;
    all.push_back({first,
                   tap,
                   static_cast<u32>(period),
                   {forward.output, static_cast<u32>((forward.input - first - 1) / stride + 1),
                    static_cast<u32>((forward.taps - tap + period - 1) / period),
                    static_cast<i32>(distance(tap) / stride), 1, static_cast<i32>(-period * step / stride)}});
  }
  return all;
}

}  // namespace

Tensor matmul(const Tensor &a, const Tensor &b) {
  const Shape &sa = Access::shape(a), &sb = Access::shape(b);
  const u32 m = sa[0], k = sa[1], n = sb[1];
  const Shape extra = broadcast_shape(with_matrix(sa, 1, 1), with_matrix(sb, 1, 1)), shape = with_matrix(extra, m, n);
  if (is_one_matrix(sa) && !is_one_matrix(sb)) return reshape(matmul(a, reshape(b, {k, sb.size() / k})), shape);
  if (is_one_matrix(sb) && !is_one_matrix(sa) && m == 1) {
    return reshape(matmul(swap_axes(b, 0, 1), swap_axes(a, 0, 1)), shape);
  }
  const Tensor left = matrix(factor(a)), right = matrix(factor(b));
  Product product{Product::Form::MATRIX, m, n, k, {1, 1}, *as_matrix(left), *as_matrix(right), {}, 0, {}};
  if (set_batches(product, shape, left, right)) return record_product(shape, product, left, right);
  return matmul(dense(expand(left, with_matrix(extra, m, k))), dense(expand(right, with_matrix(extra, k, n))));
}

Tensor convolve(const Tensor &x, const Tensor &w, const Windows &windows) {
  const Shape sx = x.shape(), sw = w.shape();
  const Shape shape({windows[0].output, windows[1].output, sw[3]}, std::max(sx.batch(), sw.batch()));
  Product product = patch_product(Product::Form::CONVOLUTION, windows, sx[2]);
  product.n = sw[3];
  product.k = product.b.leading = sw.volume() / sw[3];
  product.m = product.pixels() * (shape.batch() / sw.batch());
  if (sw.has_batch()) {
    product.batches[0] = sw.batch();
    product.a.batch_strides[0] = sx.has_batch() ? sx.volume() : 0;
    product.b.batch_strides[0] = sw.volume();
  }
  return record_product(shape, product, dense(factor(x)), dense(factor(w)));
}

Tensor convolve_image_gradient(const Tensor &gy, const Tensor &w, const Windows &windows, Type type) {
  const Shape sw = w.shape(), shape({windows[0].input, windows[1].input, sw[2]}, gy.shape().batch());
  const Tensor outputs = dense(factor(gy)), kernels = dense(factor(w));
  const Strides in_w = dense_strides(sw);
  Strides spread = dense_strides(shape);
  spread[0] *= windows[0].stride;
  spread[1] *= windows[1].stride;
  std::vector<Piece> pieces;
  for (const Residue &r1 : residues(windows[1])) {
    for (const Residue &r0 : residues(windows[0])) {
      Tensor part;
      if (r0.window.taps == 0 || r1.window.taps == 0) {
        part = constant(w.device(), Shape({r0.window.output, r1.window.output, sw[2]}, shape.batch()), 0);
      } else {
        Strides picked{r0.period, r1.period * in_w[1], in_w[3], in_w[2]};
        picked[BATCH] = in_w[BATCH];
        const Shape taps({r0.window.taps, r1.window.taps, sw[3], sw[2]}, sw.batch());
        part = convolve(outputs, strided(kernels, taps, picked, r0.first_tap + r1.first_tap * in_w[1]),
                        {r0.window, r1.window});
      }
      pieces.push_back({cast(part, type), spread, r0.first + r1.first * shape[0]});
    }
  }
  return pieces.size() == 1 ? pieces[0].x : assemble(shape, pieces);
}

Tensor convolve_kernel_gradient(const Tensor &x, const Tensor &gy, const Windows &windows, bool shared) {
  const Shape sx = x.shape(), sy = gy.shape();
  const Shape shape({windows[0].taps, windows[1].taps, sx[2], sy[2]}, shared ? 1 : sy.batch());
  Product product = patch_product(Product::Form::KERNEL_GRADIENT, windows, sx[2]);
  product.n = sy[2];
  product.m = shape.volume() / sy[2];
  product.k = product.pixels() * (sy.batch() / shape.batch());
  if (shape.has_batch()) {
    product.batches[0] = shape.batch();
    product.a.batch_strides[0] = sx.has_batch() ? sx.volume() : 0;
    product.b.batch_strides[0] = sy.volume();
  }
  const Tensor images = shared ? expand(factor(x), sx.resize_batch(sy.batch())) : factor(x);
  return record_product(shape, product, dense(images), dense(factor(gy)));
}

}  // namespace primitiv::ops
