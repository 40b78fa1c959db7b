#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace primitiv::detail {

/// A sequence whose elements never move. When cleared, it keeps the pages that were in use, so that one graph after
/// another is built in the same memory and in the same order.
template <typename T>
class PagedVector {
 public:
  std::size_t size() const { return size_; }
  T &operator[](std::size_t i) { return pages_[i / PAGE][i % PAGE]; }
  const T &operator[](std::size_t i) const { return pages_[i / PAGE][i % PAGE]; }

  template <typename... Arguments>
  T &emplace_back(Arguments &&...arguments) {
    if (size_ / PAGE == pages_.size()) pages_.emplace_back();
    std::vector<T> &page = pages_[size_ / PAGE];
    page.reserve(PAGE);
    T &added = page.emplace_back(std::forward<Arguments>(arguments)...);
    ++size_;
    return added;
  }

  void clear() {
    if (pages_.size() > 2 * (size_ / PAGE + 1)) pages_.resize(size_ / PAGE + 1);
    size_ = 0;
    for (std::vector<T> &page : pages_) page.clear();
  }

 private:
  static constexpr std::size_t PAGE = 128;

  std::vector<std::vector<T>> pages_;
  std::size_t size_ = 0;
};

}  // namespace primitiv::detail
