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

/// An array on a device, with no gradient. It is computed when first needed. Copies are cheap, and changing
/// one never changes another. A default-built or moved-from tensor is invalid: all but the first three members throw.
class Tensor {
 public:
  Tensor() = default;

  bool valid() const { return value_ != nullptr; }
  void invalidate() { value_.reset(); }
  /// The bytes that its elements take, or 0 if it is invalid.
  std::size_t allocated_size() const;

  void check_valid() const;
  Shape shape() const { return checked().shape_; }
  Device &device() const { return *checked().device_; }
  ElementType type() const;

  /// The only element; throws if there are several.
  float to_float() const;
  /// All elements as floats, in storage order.
  std::vector<float> to_vector() const;
  /// The same for ids, exactly; throws unless the type is U32. What is no id reads as 2^32 - 1.
  std::vector<std::uint32_t> to_ids() const;
  /// The index along `dim` of each largest or smallest element. Ties give the lowest index, and NaN wins.
  std::vector<std::uint32_t> argmax(std::uint32_t dim) const;
  std::vector<std::uint32_t> argmin(std::uint32_t dim) const;

  /// Overwrite all elements, keeping the type, from `shape().size()` numbers; a vector of another length throws.
  void reset(float k);
  void reset_by_array(const float *values);
  void reset_by_vector(const std::vector<float> &values);

  /// The same elements under other dims; throws if the volumes differ or the batch is neither 1 nor this one's.
  Tensor reshape(const Shape &shape) const;
  Tensor flatten() const;

  /// Shape and type stay. `x` needs this device, these dims and a compatible batch; a batch-1 target gets the batch's
  /// sum.
  Tensor &inplace_add(const Tensor &x);
  Tensor &inplace_subtract(const Tensor &x);
  Tensor &inplace_multiply_const(float k);
  Tensor &operator+=(const Tensor &x) { return inplace_add(x); }
  Tensor &operator-=(const Tensor &x) { return inplace_subtract(x); }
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
