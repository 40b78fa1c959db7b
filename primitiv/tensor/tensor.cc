#include "primitiv/tensor/tensor.h"

#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/promotion.h"

namespace primitiv {
namespace {

using detail::TensorInternals;
using ops::Op;

std::vector<std::uint32_t> extreme_indices(const char *name, Op op, const Tensor &x, std::uint32_t dim) {
  detail::refuse_negative_dim(name, dim);
  const ops::Origin origin(name);
  if (x.shape()[dim] == 1) return TensorInternals::room_for<std::uint32_t>(x);
  const Tensor first = ops::first_index_of(x, ops::reduce(op, x, dim), dim);
  const std::vector<float> codes = first.to_vector();
  std::vector<std::uint32_t> indices = TensorInternals::room_for<std::uint32_t>(first);
  std::ranges::transform(codes, indices.begin(), plan::decode_index);
  return indices;
}

Tensor combine(const char *name, Op op, const Tensor &target, const Tensor &x) {
  const Shape shape = target.shape();
  PRIMITIV_REQUIRE(shape.has_same_dims(x.shape()) && shape.has_compatible_batch(x.shape()),
                   "{}: dims must be equal and batches equal or 1, got {} and {}", name, shape.to_string(),
                   x.shape().to_string());
  detail::require_one_device(name, std::array{&target, &x});
  const ops::Origin origin(name);
  detail::TypeInference({}).add(detail::typing_of(target)).add(detail::typing_of(x)).result(name, x.device());
  return detail::with_result_type(ops::map(op, target, ops::sum_to(x, shape)), detail::typing_of(target));
}

/// The F32 `numbers`, with the type of `x`.
Tensor typed_like(const Tensor &x, const Tensor &numbers) {
  const ops::Origin origin("reset");
  const detail::Typing typing = detail::typing_of(x);
  return detail::with_result_type(typing.type == plan::Type::U32 ? ops::map(Op::TO_INDEX, numbers) : numbers, typing);
}

}  // namespace

void Tensor::check_valid() const {
  PRIMITIV_REQUIRE(valid(), "Tensor: the tensor is invalid; it was default-built, moved from or invalidated");
}

ElementType Tensor::type() const { return detail::element_type(ops::type_of(*this)); }

std::size_t Tensor::allocated_size() const { return valid() ? bytes_of(value_->type) * shape_.size() : 0; }

float Tensor::to_float() const {
  PRIMITIV_REQUIRE(shape().size() == 1, "to_float: there must be exactly one element, got {}", shape_.to_string());
  return to_vector()[0];
}

std::vector<float> Tensor::to_vector() const {
  const ops::Origin origin("to_vector");
  return ops::download(type() == ElementType::U32 ? ops::map(Op::FROM_INDEX, *this) : *this);
}

std::vector<std::uint32_t> Tensor::to_ids() const {
  const ops::Origin origin("to_ids");
  PRIMITIV_REQUIRE(type() == ElementType::U32, "to_ids: the type must be U32, got {}; cast it first",
                   name_of(value_->type));
  const std::vector<float> codes = ops::download(*this);
  std::vector<std::uint32_t> ids = TensorInternals::room_for<std::uint32_t>(*this);
  std::ranges::transform(codes, ids.begin(), [](float code) {
    return plan::decode_index(code) < plan::INDEX_LIMIT ? plan::decode_index(code) : plan::NONE;
  });
  return ids;
}

std::vector<std::uint32_t> Tensor::argmax(std::uint32_t dim) const {
  return extreme_indices("argmax", Op::MAX, *this, dim);
}

std::vector<std::uint32_t> Tensor::argmin(std::uint32_t dim) const {
  return extreme_indices("argmin", Op::MIN, *this, dim);
}

void Tensor::reset(float k) { *this = typed_like(*this, device().new_tensor_by_constant(shape_, k)); }

void Tensor::reset_by_array(const float *values) {
  *this = typed_like(*this, device().new_tensor_by_array(shape_, values));
}

void Tensor::reset_by_vector(const std::vector<float> &values) {
  *this = typed_like(*this, device().new_tensor_by_vector(shape_, values));
}

Tensor Tensor::reshape(const Shape &shape) const {
  const ops::Origin origin("reshape");
  return ops::reshape(*this, ops::reshaped(this->shape(), shape));
}

Tensor Tensor::flatten() const { return reshape({shape().volume()}); }

Tensor &Tensor::inplace_add(const Tensor &x) { return *this = combine("inplace_add", Op::ADD, *this, x); }

Tensor &Tensor::inplace_subtract(const Tensor &x) {
  return *this = combine("inplace_subtract", Op::SUBTRACT, *this, x);
}

Tensor &Tensor::inplace_multiply_const(float k) {
  const ops::Origin origin("inplace_multiply_const");
  detail::require_numbers("inplace_multiply_const", ops::type_of(*this));
  return *this = detail::with_result_type(ops::mul(*this, k), detail::typing_of(*this));
}

}  // namespace primitiv
