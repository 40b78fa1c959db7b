// The sizes of a value.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string>
#include <vector>

#include "primitiv/base/error.h"

namespace primitiv {

namespace detail {
[[noreturn]] void throw_negative_dim(const char *operation, std::int32_t dim);
/// Throws if `dim` came from a negative number, with which PyTorch counts from the last dim.
inline void refuse_negative_dim(const char *operation, std::uint32_t dim) {
  if (static_cast<std::int32_t>(dim) < 0) throw_negative_dim(operation, static_cast<std::int32_t>(dim));
}
}  // namespace detail

/// Up to eight dims and a batch size. Trailing 1s are dropped. Data is column-major: dim 0 varies fastest and the batch
/// slowest. Whatever would make a size 0, a ninth dim, or 2^32 elements or more throws and changes nothing.
class Shape {
 public:
  static constexpr std::uint32_t MAX_DEPTH = 8;

  /// A scalar.
  Shape() = default;
  Shape(std::initializer_list<std::uint32_t> dims, std::uint32_t batch = 1);
  Shape(const std::vector<std::uint32_t> &dims, std::uint32_t batch = 1);

  /// 1 for every dim beyond the depth. Throws if `dim` is a negative number in disguise, such as -1.
  std::uint32_t operator[](std::uint32_t dim) const {
    if (dim < depth_) return dims_[dim];
    detail::refuse_negative_dim("Shape", dim);
    return 1;
  }
  std::vector<std::uint32_t> dims() const { return {dims_.begin(), dims_.begin() + depth_}; }
  std::uint32_t depth() const { return depth_; }
  std::uint32_t batch() const { return batch_; }
  /// The elements of one sample.
  std::uint32_t volume() const { return volume_; }
  /// The product of the dims before `dim`.
  std::uint32_t lower_volume(std::uint32_t dim) const;
  /// The elements of all samples.
  std::uint32_t size() const { return volume_ * batch_; }
  /// As in "[2,3]x4".
  std::string to_string() const;

  bool operator==(const Shape &other) const { return has_same_dims(other) && batch_ == other.batch_; }
  bool has_batch() const { return batch_ > 1; }
  /// Whether the batches are equal or either is 1.
  bool has_compatible_batch(const Shape &other) const {
    return batch_ == other.batch_ || batch_ == 1 || other.batch_ == 1;
  }
  bool is_scalar() const { return depth_ == 0; }
  bool is_column_vector() const { return depth_ <= 1; }
  bool is_matrix() const { return depth_ <= 2; }
  bool has_same_dims(const Shape &other) const { return std::memcmp(&dims_, &other.dims_, sizeof dims_) == 0; }
  /// Whether all dims but `dim` are equal.
  bool has_same_loo_dims(const Shape &other, std::uint32_t dim) const;

  /// A copy with one size changed.
  Shape resize_dim(std::uint32_t dim, std::uint32_t size) const;
  Shape resize_batch(std::uint32_t batch) const;
  /// The same, in place.
  void update_dim(std::uint32_t dim, std::uint32_t size) { *this = resize_dim(dim, size); }
  void update_batch(std::uint32_t batch) { *this = resize_batch(batch); }

 private:
  void assign(const std::uint32_t *dims, std::size_t count, std::uint32_t batch);
  void measure();

  std::array<std::uint32_t, MAX_DEPTH> dims_ = {1, 1, 1, 1, 1, 1, 1, 1};
  std::uint32_t depth_ = 0, batch_ = 1, volume_ = 1;
};

}  // namespace primitiv
