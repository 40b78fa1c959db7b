// A vector that grows by pages, so that references to its elements stay valid.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "primitiv/base/prefetch.h"

namespace primitiv::detail {

/// A sequence whose elements never move. When cleared, it keeps the pages that were in use, so that one graph after
/// another is built in the same memory and in the same order.
template <typename T>
class PagedVector {
 public:
  PagedVector() = default;
  PagedVector(const PagedVector &) = delete;
  PagedVector &operator=(const PagedVector &) = delete;
  ~PagedVector() { clear(); }

  std::size_t size() const { return size_; }
  T &operator[](std::size_t i) { return pages_[i / PAGE]->items[i % PAGE]; }
  const T &operator[](std::size_t i) const { return pages_[i / PAGE]->items[i % PAGE]; }

  template <typename... Arguments>
  T &emplace_back(Arguments &&...arguments) {
    if (size_ == pages_.size() * PAGE) add_page();
    T &added = *std::construct_at(&(*this)[size_], std::forward<Arguments>(arguments)...);
    ++size_;
    return added;
  }

  void clear() {
    const std::size_t count = std::exchange(size_, 0);
    for (std::size_t i = 0; i < count; ++i) std::destroy_at(&(*this)[i]);
    if (pages_.size() > 2 * (count / PAGE + 1)) pages_.resize(count / PAGE + 1);
  }

 private:
  static constexpr std::size_t PAGE = 128;

  /// Raw storage: as a union, it neither constructs nor destroys its items.
  union alignas(CACHE_LINE) Page {
    Page() {}   // NOLINT(modernize-use-equals-default)
    ~Page() {}  // NOLINT(modernize-use-equals-default)
    T items[PAGE];
  };

  [[gnu::noinline]] void add_page() { pages_.push_back(std::make_unique<Page>()); }

  std::vector<std::unique_ptr<Page>> pages_;
  std::size_t size_ = 0;
};

}  // namespace primitiv::detail
