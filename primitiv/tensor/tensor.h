// Values on a device.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "primitiv/base/element_type.h"
#include "primitiv/tensor/shape.h"

namespace primitiv {

class Device;

namespace detail {
struct TensorInternals;
struct Value;
}  // namespace detail

/// An array on a device, with no gradient. It is computed when first needed. Copies are cheap, and changing one never
/// changes another. A default-constructed or moved-from tensor is invalid: all members but `valid`, `invalidate` and
/// `allocated_size` then throw.
class PRIMITIV_API Tensor {
 public:
  Tensor() = default;

  /// Whether it has a value.
  bool valid() const { return value_ != nullptr; }
  /// Makes it invalid. The memory is freed once no other tensor needs it.
  void invalidate() { value_.reset(); }
  /// The bytes that its elements take, or 0 if it is invalid.
  std::size_t allocated_size() const;

  /// Throws if it is invalid.
  void check_valid() const;
  /// Its dims and batch size. Asking computes nothing.
  Shape shape() const { return checked().shape_; }
  /// The device that holds it.
  Device &device() const { return *checked().device_; }
  /// The type in which its elements are stored.
  ElementType type() const;

  /// The only element; throws if there are several.
  float to_float() const;
  /// All elements as floats, in storage order.
  std::vector<float> to_vector() const;
  /// All elements as exact ids, in storage order. Throws unless the type is U32. An invalid id, such as one cast from a
  /// negative number, reads as 2^32 - 1.
  std::vector<std::uint32_t> to_ids() const;
  /// The index of the largest element along `dim`, for each place in the other dims and each sample. Ties give the
  /// lowest index, and NaN counts as the largest.
  std::vector<std::uint32_t> argmax(std::uint32_t dim) const;
  /// As `argmax`, for the smallest element. Here NaN counts as the smallest.
  std::vector<std::uint32_t> argmin(std::uint32_t dim) const;

  /// Sets every element to `k`. The shape and the type stay.
  void reset(float k);
  /// Overwrites the elements with the first `shape().size()` numbers. The type stays.
  void reset_by_array(const float *values);
  /// Overwrites the elements, and keeps the type. Throws unless there are `shape().size()` numbers.
  void reset_by_vector(const std::vector<float> &values);

  /// The same elements under other dims; throws if the volumes differ or the batch is neither 1 nor this one's.
  Tensor reshape(const Shape &shape) const;
  /// Each sample's elements as a column vector.
  Tensor flatten() const;

  /// Adds `x`, and keeps the shape and the type. Throws unless `x` has this device, these dims and a compatible batch.
  /// If this tensor's batch size is 1, it gets the sum over the batch of `x`.
  Tensor &inplace_add(const Tensor &x);
  /// Subtracts `x`, by the rules of `inplace_add`.
  Tensor &inplace_subtract(const Tensor &x);
  /// Multiplies every element by `k`.
  Tensor &inplace_multiply_const(float k);
  /// The same as `inplace_add`.
  Tensor &operator+=(const Tensor &x) { return inplace_add(x); }
  /// The same as `inplace_subtract`.
  Tensor &operator-=(const Tensor &x) { return inplace_subtract(x); }
  /// The same as `inplace_multiply_const`.
  Tensor &operator*=(float k) { return inplace_multiply_const(k); }

 private:
  friend struct detail::TensorInternals;

  Tensor(std::shared_ptr<detail::Value> value, Device &device, const Shape &shape, std::uint32_t offset)
      : value_(std::move(value)), device_(&device), shape_(shape), offset_(offset) {}
  const Tensor &checked() const {
    if (!valid()) check_valid();
    return *this;
  }

  std::shared_ptr<detail::Value> value_;
  Device *device_ = nullptr;
  Shape shape_;
  std::uint32_t offset_ = 0;
  std::array<std::uint32_t, Shape::MAX_DEPTH + 1> strides_ = {};
  bool is_weak_ = false, is_whole_ = false;
};

}  // namespace primitiv
