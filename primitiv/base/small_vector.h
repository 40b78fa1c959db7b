// A vector for lists that are nearly always short.
#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "primitiv/base/recycle.h"

namespace primitiv::detail {

/// A vector that holds its first N elements in place, so that recording an operation seldom allocates.
template <typename T, std::size_t N>
class SmallVector {
 public:
  // A constexpr one would have GCC clear all of whatever holds the vector.
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default)

  void push_back(T item) {
    if (size_ < N) {
      near_[size_] = std::move(item);
    } else {
      if (size_ == N) {
        far_.reserve(2 * N);
        far_.assign(std::make_move_iterator(near_.begin()), std::make_move_iterator(near_.end()));
      }
      far_.push_back(std::move(item));
    }
    ++size_;
  }

  /// The new element's contents are arbitrary.
  T &grow() {
    if (size_ < N) return near_[size_++];
    push_back(T());
    return far_.back();
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T *begin() { return size_ <= N ? near_.data() : far_.data(); }
  const T *begin() const { return size_ <= N ? near_.data() : far_.data(); }
  T *end() { return begin() + size_; }
  const T *end() const { return begin() + size_; }
  T &operator[](std::size_t i) { return begin()[i]; }
  const T &operator[](std::size_t i) const { return begin()[i]; }

 private:
  std::size_t size_ = 0;
  RecycledVector<T> far_;
  std::array<T, N> near_;
};

}  // namespace primitiv::detail
