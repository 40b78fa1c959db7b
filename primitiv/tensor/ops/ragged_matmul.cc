#include "primitiv/tensor/ops/ragged_matmul.h"

#include "primitiv/tensor/ops/checks.h"
#include "primitiv/tensor/ops/matmul.h"
#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::ops {
namespace {

using detail::TensorInternals;
using plan::Product;

Tensor record_ragged(const Shape &shape, Product product, const Tensor &a, const Tensor &b, const Tensor &ends) {
  const Tensor stored_ends = dense(ends);
  product.batches[0] = 1;
  product.batches[1] = ends.shape().size();
  detail::Recording recording(a.device(), plan::Instruction::Kind::PRODUCT, shape);
  product.precision = recording.instruction.product.precision;
  recording.instruction.product = product;
  for (const Tensor *operand : {&a, &b})
    recording.read(*operand, plan::View::dense(1, TensorInternals::offset(*operand)));
  recording.read(stored_ends, TensorInternals::view(stored_ends));
  return recording.result();
}

}  // namespace

Tensor checked_group_ends(const char *operation, const Tensor &sizes, u32 columns) {
  const detail::ScopedSetting has_no_derivative(detail::context.trace, nullptr);
  const u32 groups = sizes.shape().size();
  const auto all = static_cast<float>(columns);
  const Tensor numbers = type_of(sizes) == Type::U32 ? map(Op::FROM_INDEX, sizes) : sizes;
  const Tensor is_count = mul(map(Op::EQUAL, numbers, map(Op::FLOOR, numbers)), map(Op::LESS_EQUAL, 0.F, numbers));
  fail_where(sub(1.F, is_count), numbers, operation, "the sizes must be whole numbers of at least 0, got {value}");
  const Tensor counts = select(is_count, numbers, 0.F), total = sum(counts, 0);
  fail_where(map(Op::NOT_EQUAL, total, all), total, operation,
             "the sizes must add up to the number of columns, {limit}, got {value}", columns);

  const Tensor group = positions(sizes.device(), {groups}, 0);
  const Tensor earlier = select(map(Op::LESS_EQUAL, group, swap_axes(group, 0, 1)), counts, 0.F);
  const Tensor ends = map(Op::MIN, swap_axes(sum(earlier, 0), 0, 1), all);
  return map(Op::TO_INDEX, select(is_below(group, groups - 1), ends, all));
}

Tensor ragged_matmul(const Tensor &matrices, const Tensor &x, const Tensor &ends) {
  if (is_tracing()) {
    return note_composed_call(traced::RaggedMatMul{false}, {matrices, x, ends},
                              [&] { return ragged_matmul(matrices, x, ends); });
  }
  Tensor a = factor(matrices);
  if (!as_matrix(a)) a = dense(a);
  Product product{};
  product.form = Product::Form::RAGGED_N;
  product.m = a.shape()[0];
  product.n = x.shape()[1];
  product.k = x.shape()[0];
  product.a = *as_matrix(a);
  product.a.batch_strides[1] = TensorInternals::strides(a)[2];
  product.b.leading = product.k;
  return record_ragged({product.m, product.n}, product, a, dense(factor(x)), ends);
}

Tensor ragged_outer(const Tensor &a, const Tensor &b, const Tensor &ends) {
  if (is_tracing())
    return note_composed_call(traced::RaggedMatMul{true}, {a, b, ends}, [&] { return ragged_outer(a, b, ends); });
  Product product{};
  product.form = Product::Form::RAGGED_K;
  product.m = product.a.leading = a.shape()[0];
  product.n = product.b.leading = b.shape()[0];
  product.k = a.shape()[1];
  product.b.transposed = 1;
  return record_ragged({product.m, product.n, ends.shape().size()}, product, dense(factor(a)), dense(factor(b)), ends);
}

}  // namespace primitiv::ops
