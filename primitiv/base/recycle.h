// A free-list allocator. A step makes thousands of small objects and frees them all at once, which is the worst case
// for malloc's caches. So freed blocks are kept on a list for each thread and size class.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <unordered_map>
#include <vector>

namespace primitiv::detail {

void *take_block(std::size_t bytes);
void recycle_block(void *block, std::size_t bytes) noexcept;

/// An allocator for the standard containers.
template <typename T>
struct Recycling {
  using value_type = T;

  Recycling() = default;
  template <typename Other>
  Recycling(const Recycling<Other> &) {}

  // NOLINTBEGIN(bugprone-sizeof-expression): T may be a pointer.
  T *allocate(std::size_t count) { return static_cast<T *>(take_block(count * sizeof(T))); }
  void deallocate(T *block, std::size_t count) noexcept { recycle_block(block, count * sizeof(T)); }
  // NOLINTEND(bugprone-sizeof-expression)
  bool operator==(const Recycling &) const = default;
};

template <typename T>
using RecycledVector = std::vector<T, Recycling<T>>;
template <typename Key, typename Item>
using RecycledMap = std::map<Key, Item, std::less<Key>, Recycling<std::pair<const Key, Item>>>;
template <typename Key, typename Item>
using RecycledHashMap =
    std::unordered_map<Key, Item, std::hash<Key>, std::equal_to<>, Recycling<std::pair<const Key, Item>>>;

/// A base class whose `new` and `delete` use the free lists.
struct Recycled {
  static void *operator new(std::size_t bytes) { return take_block(bytes); }  // NOLINT(misc-new-delete-overloads)
  static void operator delete(void *block, std::size_t bytes) { recycle_block(block, bytes); }
};

}  // namespace primitiv::detail
