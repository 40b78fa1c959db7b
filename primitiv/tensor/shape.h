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
[[noreturn]] PRIMITIV_API void throw_negative_dim(const char *operation, std::int32_t dim);
/// Throws if `dim` came from a negative number, with which PyTorch counts from the last dim.
inline void refuse_negative_dim(const char *operation, std::uint32_t dim) {
  if (static_cast<std::int32_t>(dim) < 0) throw_negative_dim(operation, static_cast<std::int32_t>(dim));
}
}  // namespace detail

/// The sizes of up to eight dims, and a batch size. Trailing sizes of 1 are dropped. Data is column-major: dim 0 varies
/// fastest, and the batch slowest. A call that would make a size 0, a ninth dim, or 2^32 elements or more throws and
/// changes nothing.
class PRIMITIV_API Shape {
 public:
  /// The most dims that a shape can have, besides the batch.
  static constexpr std::uint32_t MAX_DEPTH = 8;

  /// A scalar.
  Shape() = default;
  /// A shape with these sizes, dim 0 first: `Shape({2, 3}, 4)` is a batch of four 2 x 3 matrices.
  Shape(std::initializer_list<std::uint32_t> dims, std::uint32_t batch = 1);
  Shape(const std::vector<std::uint32_t> &dims, std::uint32_t batch = 1);

  /// The size of `dim`, which is 1 beyond the depth. Throws if `dim` came from a negative number, such as -1.
  std::uint32_t operator[](std::uint32_t dim) const {
    if (dim < depth_) return dims_[dim];
    detail::refuse_negative_dim("Shape", dim);
    return 1;
  }
  /// The sizes of the first `depth()` dims.
  std::vector<std::uint32_t> dims() const { return {dims_.begin(), dims_.begin() + depth_}; }
  /// The number of dims, without the trailing ones of size 1.
  std::uint32_t depth() const { return depth_; }
  /// The number of samples.
  std::uint32_t batch() const { return batch_; }
  /// The number of elements in one sample.
  std::uint32_t volume() const { return volume_; }
  /// The product of the dims before `dim`.
  std::uint32_t lower_volume(std::uint32_t dim) const;
  /// The number of elements in all samples.
  std::uint32_t size() const { return volume_ * batch_; }
  /// The dims and the batch size as text, such as "[2,3]x4".
  std::string to_string() const;

  /// Whether the dims and the batch sizes are equal.
  bool operator==(const Shape &other) const { return has_same_dims(other) && batch_ == other.batch_; }
  /// Whether there is more than one sample.
  bool has_batch() const { return batch_ > 1; }
  /// Whether the batches are equal or either is 1.
  bool has_compatible_batch(const Shape &other) const {
    return batch_ == other.batch_ || batch_ == 1 || other.batch_ == 1;
  }
  /// Whether each sample is a single number.
  bool is_scalar() const { return depth_ == 0; }
  /// Whether the depth is at most 1.
  bool is_column_vector() const { return depth_ <= 1; }
  /// Whether the depth is at most 2.
  bool is_matrix() const { return depth_ <= 2; }
  /// Whether the dims are equal, whatever the batch sizes.
  bool has_same_dims(const Shape &other) const { return std::memcmp(&dims_, &other.dims_, sizeof dims_) == 0; }
  /// Whether all dims but `dim` are equal. The name stands for "leave one out".
  bool has_same_loo_dims(const Shape &other, std::uint32_t dim) const;

  /// A copy in which `dim` has that size.
  Shape resize_dim(std::uint32_t dim, std::uint32_t size) const;
  /// A copy with that batch size.
  Shape resize_batch(std::uint32_t batch) const;
  /// Gives `dim` that size.
  void update_dim(std::uint32_t dim, std::uint32_t size) { *this = resize_dim(dim, size); }
  /// Changes the batch size.
  void update_batch(std::uint32_t batch) { *this = resize_batch(batch); }

 private:
  void assign(const std::uint32_t *dims, std::size_t count, std::uint32_t batch);
  void measure();

  std::array<std::uint32_t, MAX_DEPTH> dims_ = {1, 1, 1, 1, 1, 1, 1, 1};
  std::uint32_t depth_ = 0, batch_ = 1, volume_ = 1;
};

}  // namespace primitiv
