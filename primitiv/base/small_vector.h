// A vector for lists that are nearly always short.
#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "primitiv/base/recycle.h"

namespace primitiv::detail {

/// Holds its first N elements in place, so that recording and planning seldom allocate.
template <typename T, std::size_t N>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  // A constexpr one would have GCC clear all of whatever holds the vector.
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default)
  SmallVector(std::initializer_list<T> items) { append(items); }
  SmallVector(const SmallVector &other) { append(other); }
  SmallVector(SmallVector &&other) noexcept { take(other); }
  SmallVector &operator=(SmallVector other) noexcept {
    release();
    take(other);
    return *this;
  }
  ~SmallVector() { release(); }

  void push_back(T item) {
    if (size_ == capacity_) grow(size_ + 1);
    std::construct_at(data_ + size_++, item);
  }
  /// The items must lie elsewhere.
  void append(std::span<const T> items) {
    end_at(std::uninitialized_copy(items.begin(), items.end(), room_for(items.size())));
  }
  void insert(T *before, std::initializer_list<T> items) {
    const std::ptrdiff_t kept = before - data_;
    append(items);
    std::rotate(data_ + kept, end() - items.size(), end());
  }
  /// The end, after which so many elements may be written. `end_at` then takes them in.
  T *room_for(std::size_t count) {
    if (size_ + count > capacity_) grow(size_ + count);
    return end();
  }
  void end_at(T *end) { size_ = end - data_; }
  void clear() { size_ = 0; }
  void pop_back() { --size_; }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T *begin() { return data_; }
  const T *begin() const { return data_; }
  T *end() { return data_ + size_; }
  const T *end() const { return data_ + size_; }
  T &operator[](std::size_t i) { return data_[i]; }
  const T &operator[](std::size_t i) const { return data_[i]; }
  const T &front() const { return data_[0]; }
  T &back() { return data_[size_ - 1]; }
  const T &back() const { return data_[size_ - 1]; }
  bool operator==(const SmallVector &other) const { return std::equal(begin(), end(), other.begin(), other.end()); }
  auto operator<=>(const SmallVector &other) const {
    return std::lexicographical_compare_three_way(begin(), end(), other.begin(), other.end());
  }

 private:
  [[gnu::noinline]] void grow(std::size_t least) {
    const std::size_t capacity = std::max(least, 2 * capacity_);
    T *larger = Recycling<T>().allocate(capacity);
    std::uninitialized_copy_n(data_, size_, larger);
    release();
    data_ = larger;
    capacity_ = capacity;
  }

  void release() {
    if (capacity_ > N) Recycling<T>().deallocate(data_, capacity_);
  }

  void take(SmallVector &other) {
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, N);
    data_ = capacity_ > N ? std::exchange(other.data_, other.in_place) : in_place;
    for (std::size_t i = 0; capacity_ == N && i < size_; ++i) std::construct_at(data_ + i, other.data_[i]);
  }

  T *data_ = in_place;
  std::size_t size_ = 0, capacity_ = N;
  union {
    T in_place[N];
  };
};

}  // namespace primitiv::detail
