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

/// Objects of any types that lie one after another and die together. When cleared, it keeps the pages that were in use.
class Arena {
 public:
  Arena() = default;
  Arena(const Arena &) = delete;
  Arena &operator=(const Arena &) = delete;
  ~Arena() { clear(); }

  template <typename T, typename... Arguments>
  T &make(Arguments &&...arguments) {
    constexpr bool MUST_DIE = !std::is_trivially_destructible_v<T>;
    if (MUST_DIE && mortals_.size() == mortals_.capacity()) mortals_.reserve(2 * mortals_.size() + 1);
    T *made = new (take<T>(1)) T(std::forward<Arguments>(arguments)...);
    if constexpr (MUST_DIE) mortals_.push_back({made, [](void *object) { static_cast<T *>(object)->~T(); }});
    return *made;
  }

  /// Numbers in it are left unset.
  template <typename T>
  std::span<T> array(std::size_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    T *first = take<T>(count);
    return {first, std::uninitialized_default_construct_n(first, count)};
  }
  template <typename T>
  std::span<T> copy(std::span<const T> items) {
    const std::span<T> own = array<T>(items.size());
    std::ranges::copy(items, own.begin());
    return own;
  }

  void clear() {
    for (const auto &[object, destroy] : mortals_) destroy(object);
    mortals_.clear();
    if (pages_.size() > 2 * used_pages_ + 1) pages_.resize(used_pages_);
    used_pages_ = 0;
    free_ = {};
  }

 private:
  using Word = std::uint64_t;
  struct Mortal {
    void *object;
    void (*destroy)(void *);
  };

  static constexpr std::size_t PAGE_WORDS = 1024;

  template <typename T>
  T *take(std::size_t count) {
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
  std::vector<Mortal> mortals_;
};

}  // namespace primitiv::detail
