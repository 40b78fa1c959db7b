#pragma once

#include <optional>
#include <set>

#include "primitiv/base/recycle.h"
#include "primitiv/base/rounding.h"
#include "primitiv/plan/scalar_ops.h"

namespace primitiv::plan {

/// The free parts of an address range, handed out best fit first and joined again when they come back.
class Ranges {
 public:
  /// Sizes are rounded up to this many floats, so that every range starts on a cache line.
  static constexpr std::size_t ALIGNMENT = 32;
  static std::size_t aligned(std::size_t size) { return round_up(size, ALIGNMENT); }

  explicit Ranges(std::size_t size) { give(0, size); }

  std::size_t largest() const { return by_size_.empty() ? 0 : by_size_.rbegin()->first; }

  std::optional<std::size_t> take(std::size_t size) {
    const auto best = by_size_.lower_bound({size, 0});
    if (best == by_size_.end()) return std::nullopt;
    const auto [found, offset] = *best;
    remove(by_offset_.find(offset));
    if (found > size) give(offset + size, found - size);
    return offset;
  }

  void give(std::size_t offset, std::size_t size) {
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
    by_size_.insert({size, offset});  // Last, so that if memory runs out the two still agree on what can be taken.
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
