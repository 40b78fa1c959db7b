// An arena allocator, for the many small objects of a graph, which are all destroyed at once.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "primitiv/base/rounding.h"

namespace primitiv::detail {

/// Allocates objects of any types one after another. `clear` destroys them all, and keeps their pages for reuse.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena() { clear(); }

  template <typename T, typename... Arguments>
  T &make(Arguments &&...arguments) {
    constexpr bool NEEDS_DESTRUCTOR = !std::is_trivially_destructible_v<T>;
    if (NEEDS_DESTRUCTOR && destructors_.size() == destructors_.capacity())
      destructors_.reserve(2 * destructors_.size() + 1);
    T *made = new (allocate<T>(1)) T(std::forward<Arguments>(arguments)...);
    if constexpr (NEEDS_DESTRUCTOR)
      destructors_.push_back({made, [](void *object) { static_cast<T *>(object)->~T(); }});
    return *made;
  }

  /// An array whose numbers are left uninitialised.
  template <typename T>
  std::span<T> array(std::size_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    T *first = allocate<T>(count);
    return {first, std::uninitialized_default_construct_n(first, count)};
  }
  template <typename T>
  std::span<T> copy(std::span<const T> items) {
    const std::span<T> own = array<T>(items.size());
    std::ranges::copy(items, own.begin());
    return own;
  }

  void clear() {
    for (const auto &[object, destroy] : destructors_) destroy(object);
    destructors_.clear();
    if (pages_.size() > 2 * used_pages_ + 1) pages_.resize(used_pages_);
    used_pages_ = 0;
    free_ = {};
  }

 private:
  using Word = std::uint64_t;
  struct Destructor {
    void *object;
    void (*destroy)(void *);
  };

  static constexpr std::size_t PAGE_WORDS = 1024;

  template <typename T>
  T *allocate(std::size_t count) {
    static_assert(alignof(T) <= alignof(Word));
    const std::size_t words = divide_up(count * sizeof(T), sizeof(Word));
    if (words > free_.size()) {
      if (used_pages_ == pages_.size()) pages_.emplace_back();
      if (pages_[used_pages_].size() < words) pages_[used_pages_].resize(std::max(words, PAGE_WORDS));
      free_ = pages_[used_pages_++];
    }
    return reinterpret_cast<T *>(std::exchange(free_, free_.subspan(words)).data());
  }

  std::vector<std::vector<Word>> pages_;
  std::size_t used_pages_ = 0;
  std::span<Word> free_;
  std::vector<Destructor> destructors_;
};

}  // namespace primitiv::detail
