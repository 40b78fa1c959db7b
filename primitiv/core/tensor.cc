#include "primitiv/core/tensor.h"

#include "primitiv/core/access.h"
#include "primitiv/core/function.h"

namespace primitiv {
namespace {

using detail::Access;
using ops::Op;

/// Room on the host for the elements of `x`, which a CPU device's idle memory may stand in the way of.
template <typename Element>
std::vector<Element> room_for(const Tensor &x) {
  const std::size_t count = x.shape().size();
  for (bool retried = false;; retried = true) {
    try {
      return std::vector<Element>(count);
    } catch (const std::bad_alloc &) {
      PRIMITIV_REQUIRE(!retried, "{}: out of memory: the host cannot allocate {} bytes", ops::Origin::current(),
                       count * sizeof(Element));
      Access::runtime(x.device())->backend().release_idle();
    }
  }
}

std::vector<std::uint32_t> extreme_indices(const char *name, Op op, const Tensor &x, std::uint32_t dim) {
  const ops::Origin origin(name);
  if (x.shape()[dim] == 1) return room_for<std::uint32_t>(x);
  const Tensor first = ops::first_index_of(x, ops::reduce(op, x, dim), dim);
  const std::vector<float> codes = first.to_vector();
  std::vector<std::uint32_t> indices = room_for<std::uint32_t>(first);
  std::ranges::transform(codes, indices.begin(), plan::decode_index);
  return indices;
}

Tensor combine(const char *name, Op op, const Tensor &target, const Tensor &x) {
  const Shape shape = target.shape();
  PRIMITIV_REQUIRE(shape.has_same_dims(x.shape()) && shape.has_compatible_batch(x.shape()),
                   "{}: dims must be equal and batches equal or 1, got {} and {}", name, shape.to_string(),
                   x.shape().to_string());
  detail::check_devices(name, std::array{&target, &x});
  const ops::Origin origin(name);
  return ops::map(op, target, ops::sum_to(x, shape));
}

}  // namespace

void Tensor::check_valid() const { Access::shape(*this); }

Shape Tensor::shape() const { return Access::shape(*this); }

Device &Tensor::device() const {
  check_valid();
  return *device_;
}

float Tensor::to_float() const {
  PRIMITIV_REQUIRE(shape().size() == 1, "to_float: there must be exactly one element, got {}", shape_.to_string());
  return to_vector()[0];
}

std::vector<float> Tensor::to_vector() const {
  const ops::Origin origin("to_vector");
  const Tensor x = ops::dense(*this);
  detail::Runtime &runtime = *Access::runtime(*device_);
  runtime.compute_to_read(*x.value_);
  std::vector<float> values = room_for<float>(x);
  runtime.read(*x.value_, x.offset_, values);
  return values;
}

std::vector<std::uint32_t> Tensor::argmax(std::uint32_t dim) const {
  return extreme_indices("argmax", Op::MAX, *this, dim);
}

std::vector<std::uint32_t> Tensor::argmin(std::uint32_t dim) const {
  return extreme_indices("argmin", Op::MIN, *this, dim);
}

void Tensor::reset(float k) { *this = device().new_tensor_by_constant(shape_, k); }

void Tensor::reset_by_array(const float *values) { *this = device().new_tensor_by_array(shape_, values); }

void Tensor::reset_by_vector(const std::vector<float> &values) {
  *this = device().new_tensor_by_vector(shape_, values);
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
  return *this = ops::mul(*this, k);
}

}  // namespace primitiv
