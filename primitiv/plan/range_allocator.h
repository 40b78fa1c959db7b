// A best-fit allocator of offsets, for the planner's scratch memory and for the pool's small blocks.
#pragma once

#include <optional>
#include <set>

#include "primitiv/base/recycle.h"
#include "primitiv/base/rounding.h"
#include "primitiv/plan/scalar_ops.h"

namespace primitiv::plan {

/// Tracks the free parts of an address range. It allocates by best fit, and merges neighbours when they are freed.
class RangeAllocator {
 public:
  /// Sizes are rounded up to this many floats, so that every range starts on a cache line.
  static constexpr std::size_t ALIGNMENT = 32;
  static std::size_t aligned(std::size_t size) { return round_up(size, ALIGNMENT); }

  explicit RangeAllocator(std::size_t size) { free(0, size); }

  std::size_t largest() const { return by_size_.empty() ? 0 : by_size_.rbegin()->first; }

  std::optional<std::size_t> allocate(std::size_t size) {
    const auto best = by_size_.lower_bound({size, 0});
    if (best == by_size_.end()) return std::nullopt;
    const auto [found, offset] = *best;
    remove(by_offset_.find(offset));
    if (found > size) free(offset + size, found - size);
    return offset;
  }

  void free(std::size_t offset, std::size_t size) {
    auto next = by_offset_.lower_bound(offset);
    if (next != by_offset_.end() && next->first == offset + size) {
      size += next->second;
      next = remove(next);
    }
    if (next != by_offset_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
      offset = std::prev(next)->first;
      size += std::prev(next)->second;
      remove(std::prev(next));
    }
    by_offset_[offset] = size;
    // This comes last, so that if it throws, every range in `by_size_` is still valid.
    by_size_.insert({size, offset});
  }

 private:
  using Range = std::pair<std::size_t, std::size_t>;
  using Sizes = detail::RecycledMap<std::size_t, std::size_t>;

  Sizes::iterator remove(Sizes::iterator range) {
    by_size_.erase({range->second, range->first});
    return by_offset_.erase(range);
  }

  Sizes by_offset_;
  std::set<Range, std::less<Range>, detail::Recycling<Range>> by_size_;
};

}  // namespace primitiv::plan
