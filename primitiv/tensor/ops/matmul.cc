// Matrix products. One is recorded as a PRODUCT instruction, or as a fused loop where that is cheaper.
#include "primitiv/tensor/ops/matmul.h"

#include "primitiv/tensor/ops/loop_costs.h"
#include "primitiv/tensor/ops/traced_call.h"
#include "primitiv/tensor/ops/transposed_samples.h"
#include "primitiv/tensor/ops/unrolled.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;
using plan::Product;

/// From so many multiplications on, a product repays a copy that aligns an operand.
constexpr std::uint64_t ALIGNED_PRODUCT = 1 << 28;

/// An operand as a product reads it.
struct Factor {
  explicit Factor(Tensor given) : x(std::move(given)), matrix(as_matrix(x)) {
    if (!matrix) matrix = as_matrix(x = dense(x));
  }

  Tensor x;
  std::optional<plan::Matrix> matrix;
};

/// The matrices `x`, with each of their rows or columns starting at a whole vector.
Tensor aligned(const Tensor &x) {
  const u32 transposed = as_matrix(x)->transposed;
  u32 starts = TensorInternals::offset(x) | as_matrix(x)->leading;
  for (u32 axis = 2; axis <= BATCH; ++axis) starts |= TensorInternals::strides(x)[axis];
  if (starts % per_vector(type_of(x)) == 0) return x;
  return swap_axes(slice(in_vectors(swap_axes(x, 0, transposed)), 0, 0, x.shape()[transposed]), 0, transposed);
}

/// Copies two large matrices so that k is consecutive in both, if the backend gains more by that than the copies cost.
void lay_along_k(Tensor &a, Tensor &b) {
  constexpr double LEAST_MULTIPLICATIONS = 1U << 31, LEAST_USES = 1536, LEAST_SIDE = 128;
  const double m = a.shape()[0], k = a.shape()[1], n = b.shape()[1];
  if (m * n * k < LEAST_MULTIPLICATIONS || std::min({m, n, k}) < LEAST_SIDE) return;
  if (!TensorInternals::runtime(a.device())->backend().prefers_along_k(type_of(a), a.device().precision())) return;
  const bool copies_a = as_matrix(a)->transposed == 0, copies_b = as_matrix(b)->transposed != 0;
  const double copied = ((copies_a ? m : 0) + (copies_b ? n : 0)) * k;
  if (m * n * k < copied * LEAST_USES) return;
  if (copies_a) a = swap_axes(in_vectors(swap_axes(a, 0, 1)), 0, 1);
  if (copies_b) b = in_vectors(b);
  a = slice(a, 1, 0, static_cast<u32>(k));
  b = slice(b, 0, 0, static_cast<u32>(k));
}

/// Describes the axes beyond the first two as at most two strided batches; false if that is not possible.
bool set_batches(Product &product, const Shape &shape, const Tensor &a, const Tensor &b) {
  u32 levels = 0;
  for (u32 axis = shape.is_matrix() ? BATCH : 2; axis <= BATCH; ++axis) {
    if (extent(shape, axis) == 1) continue;
    const u32 stride_a = TensorInternals::strides(a)[axis], stride_b = TensorInternals::strides(b)[axis];
    const auto continues = [&](const plan::Matrix &matrix, u32 stride) {
      return levels > 0 && stride == matrix.batch_strides[levels - 1] * product.batches[levels - 1];
    };
    if (!continues(product.a, stride_a) || !continues(product.b, stride_b)) {
      if (levels == 2) return false;
      product.a.batch_strides[levels] = stride_a;
      product.b.batch_strides[levels] = stride_b;
      ++levels;
    }
    product.batches[levels - 1] *= extent(shape, axis);
  }
  return true;
}

bool is_one_matrix(const Shape &shape) { return shape.is_matrix() && !shape.has_batch(); }

Shape with_matrix(const Shape &shape, u32 rows, u32 columns) {
  return shape.resize_dim(1, 1).resize_dim(0, rows).resize_dim(1, columns);
}

Shape product_shape(const Shape &a, const Shape &b) {
  if (a.is_matrix() && b.is_matrix()) return Shape({a[0], b[1]}, std::max(a.batch(), b.batch()));
  return with_matrix(broadcast_shape(with_matrix(a, 1, 1), with_matrix(b, 1, 1)), a[0], b[1]);
}

/// A product's kernel gains by using each number that it loads many times, and pays a fixed price for each matrix. So
/// a loop is faster if nothing is summed, if no number is used twice, or if there are many tiny matrices. Naive is the
/// reference for both forms, and always takes the product.
bool is_faster_as_loop(const Device &device, const Shape &shape, u32 k) {
  constexpr u32 MANY_MATRICES = 256;
  if (device.type() == DeviceType::NAIVE) return false;
  const u32 outputs = shape[0] * shape[1], tiny = compiles_loops(device) ? 1024 : 64;
  return k == 1 || outputs == 1 || (std::uint64_t{outputs} * k <= tiny && shape.size() / outputs >= MANY_MATRICES);
}

/// `x` with a new dim of size 1. Its depth must be below the limit.
Tensor with_new_dim(Tensor x, u32 dim) {
  for (u32 later = x.shape().depth(); later > dim; --later) x = swap_axes(x, later, later - 1);
  return x;
}

/// Multiplies {m, k, 1, ...} by {1, k, n, ...}, and sums along k.
Tensor matmul_as_loop(const Tensor &a, const Tensor &b, const Shape &shape) {
  constexpr Unrolled ALONG_K{1, 1};
  const Tensor left = with_new_dim(a, 2), right = with_new_dim(b, 0);
  // A dot product reads its operands once anyway, and a reduction reads them in order.
  if (shape[0] * shape[1] == 1) return reshape(sum(mul(left, right), 1), shape);
  std::vector<Tensor> terms = ALONG_K.parts(left);
  const std::vector<Tensor> factors = ALONG_K.parts(right);
  for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = mul(terms[i], factors[i]);
  return reshape(ALONG_K.reduce(Op::ADD, terms), shape);
}

}  // namespace

Tensor factor(const Tensor &x) {
  if (x.device().precision() == Precision::BF16) return cast(x, Type::BF16);
  return type_of(x) == Type::U8 ? cast(x, Type::F32) : x;
}

u32 least_tensor_side(const Tensor &a, const Tensor &b) {
  if (type_of(a) != type_of(b)) return 0;
  return TensorInternals::runtime(a.device())->backend().least_tensor_side(type_of(a), a.device().precision());
}

Tensor record_product(const Shape &shape, const Product &product, const Tensor &a, const Tensor &b) {
  detail::Recording recording(a.device(), plan::Instruction::Kind::PRODUCT, shape);
  const Precision precision = recording.instruction.product.precision;
  recording.instruction.product = product;
  recording.instruction.product.precision = precision;
  recording.read(a, plan::View::dense(1, TensorInternals::offset(a)));
  recording.read(b, plan::View::dense(1, TensorInternals::offset(b)));
  return recording.result();
}

std::optional<plan::Matrix> as_matrix(const Tensor &x) {
  const Strides &strides = TensorInternals::strides(x);
  u32 signs = strides[BATCH];
  for (u32 dim = 0; dim < TensorInternals::shape(x).depth(); ++dim) signs |= strides[dim];
  if (!TensorInternals::has_storage(x) || static_cast<i32>(signs) < 0) return {};
  for (const u32 transposed : {0, 1}) {
    const u32 run = TensorInternals::shape(x)[transposed], count = TensorInternals::shape(x)[1 - transposed];
    const u32 leading = count == 1 ? run : strides[1 - transposed];
    if ((run == 1 || strides[transposed] == 1) && leading >= run) return plan::Matrix{transposed, leading, {0, 0}};
  }
  return {};
}

Tensor matmul(const Tensor &a, const Tensor &b) {
  if (is_tracing()) return note_composed_call(traced::MatMul{}, {a, b}, [&] { return matmul(a, b); });
  const Shape &sa = TensorInternals::shape(a), &sb = TensorInternals::shape(b);
  const u32 m = sa[0], k = sa[1], n = sb[1];
  const Shape shape = product_shape(sa, sb);
  // Where one factor serves a whole batch, the other's samples become the columns of one product.
  if (is_one_matrix(sa) && !is_one_matrix(sb)) {
    if (Tensor product = matmul_transposed_samples(a, b); product.valid()) return product;
    return reshape(matmul(a, reshape(b, {k, sb.size() / k})), shape);
  }
  if (is_one_matrix(sb) && !is_one_matrix(sa) && m == 1) {
    return reshape(matmul(swap_axes(b, 0, 1), swap_axes(a, 0, 1)), shape);
  }
  const bool fits_loop = shape.depth() < Shape::MAX_DEPTH && std::uint64_t{shape.size()} * k <= plan::INDEX_LIMIT;
  if (fits_loop && is_faster_as_loop(a.device(), shape, k)) {
    return compact(matmul_as_loop(factor(a), factor(b), shape));
  }
  Factor left(factor(a)), right(factor(b));
  const u32 side = std::uint64_t{shape.size()} * k >= ALIGNED_PRODUCT ? least_tensor_side(left.x, right.x) : 0;
  if (side > 0 && std::min({m, n, k}) >= side) {
    if (is_one_matrix(shape)) lay_along_k(left.x, right.x);
    left = Factor(aligned(left.x));
    right = Factor(aligned(right.x));
  }
  Product product{Product::Form::MATRIX, m, n, k, {1, 1}, *left.matrix, *right.matrix, {}, 0, {}};
  if (set_batches(product, shape, left.x, right.x)) return record_product(shape, product, left.x, right.x);
  return matmul(dense(expand(left.x, with_matrix(shape, m, k))), dense(expand(right.x, with_matrix(shape, k, n))));
}

}  // namespace primitiv::ops
