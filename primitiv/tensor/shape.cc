#include "primitiv/tensor/shape.h"

#include <algorithm>
#include <limits>

#include "primitiv/base/require.h"

namespace primitiv {
namespace {

using u32 = std::uint32_t;

constexpr std::uint64_t LIMIT = std::numeric_limits<u32>::max();

[[noreturn, gnu::noinline]] void refuse(const Shape &shape, std::uint64_t size) {
  PRIMITIV_REQUIRE(size > 0, "Shape: every dim and the batch must be at least 1, got {}", shape.to_string());
  PRIMITIV_FAIL("Shape: the limit is {} elements (2^32 - 1), got {}", LIMIT, shape.to_string());
}

}  // namespace

void detail::throw_negative_dim(const char *operation, std::int32_t dim) {
  PRIMITIV_FAIL("{}: dim must be below {} and not negative, got {}; dims count from the fastest, which is 0", operation,
                Shape::MAX_DEPTH, dim);
}

Shape::Shape(std::initializer_list<u32> dims, u32 batch) { assign(dims.begin(), dims.size(), batch); }

Shape::Shape(const std::vector<u32> &dims, u32 batch) { assign(dims.data(), dims.size(), batch); }

void Shape::assign(const u32 *dims, std::size_t count, u32 batch) {
  PRIMITIV_REQUIRE(count <= MAX_DEPTH, "Shape: at most {} dims are allowed, got {}", MAX_DEPTH, count);
  std::copy_n(dims, count, dims_.begin());
  depth_ = static_cast<u32>(count);
  batch_ = batch;
  measure();
}

void Shape::measure() {
  while (depth_ > 0 && dims_[depth_ - 1] == 1) --depth_;
  std::uint64_t volume = 1;
  for (u32 dim = 0; dim < depth_; ++dim) volume = std::min(volume * dims_[dim], LIMIT + 1);
  if (const std::uint64_t size = volume * batch_; size == 0 || size > LIMIT) refuse(*this, size);
  volume_ = static_cast<u32>(volume);
}

u32 Shape::lower_volume(u32 dim) const {
  detail::refuse_negative_dim("Shape", dim);
  u32 volume = 1;
  for (u32 i = 0; i < std::min(dim, depth_); ++i) volume *= dims_[i];
  return volume;
}

std::string Shape::to_string() const {
  std::string text = "[";
  for (u32 dim = 0; dim < depth_; ++dim) text += fmt::format("{}{}", dim > 0 ? "," : "", dims_[dim]);
  return fmt::format("{}]x{}", text, batch_);
}

bool Shape::has_same_loo_dims(const Shape &other, u32 dim) const {
  detail::refuse_negative_dim("Shape", dim);
  for (u32 i = 0; i < MAX_DEPTH; ++i) {
    if (i != dim && dims_[i] != other.dims_[i]) return false;
  }
  return true;
}

Shape Shape::resize_dim(u32 dim, u32 size) const {
  detail::refuse_negative_dim("Shape", dim);
  PRIMITIV_REQUIRE(dim < MAX_DEPTH, "Shape: dim must be below {}, got {}", MAX_DEPTH, dim);
  Shape resized = *this;
  if (dims_[dim] == size) return resized;
  resized.dims_[dim] = size;
  resized.depth_ = std::max(depth_, dim + 1);
  resized.measure();
  return resized;
}

Shape Shape::resize_batch(u32 batch) const {
  Shape resized = *this;
  resized.batch_ = batch;
  if (const std::uint64_t size = std::uint64_t{volume_} * batch; size == 0 || size > LIMIT) refuse(resized, size);
  return resized;
}

}  // namespace primitiv
