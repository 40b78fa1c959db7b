// A priority queue for numbers of which the largest is usually among the last few that were pushed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <queue>

#include "primitiv/base/recycle.h"
#include "primitiv/base/small_vector.h"

namespace primitiv::detail {

/// The latest numbers are kept sorted in a short list, and only older ones go to a heap.
class MaxQueue {
 public:
  bool empty() const { return recent_.empty() && heap_.empty(); }

  void push(std::uint64_t number) {
    if (recent_.size() == MOST_RECENT) {
      for (const std::uint64_t old : recent_) heap_.push(old);
      recent_.clear();
    }
    recent_.push_back(number);
    for (auto *at = &recent_.back(); at != recent_.begin() && at[-1] > at[0]; --at) std::swap(at[-1], at[0]);
  }

  /// Removes the largest number, however often it was pushed, and returns it.
  std::uint64_t pop() {
    const std::uint64_t largest = std::max(recent_.empty() ? 0 : recent_.back(), heap_.empty() ? 0 : heap_.top());
    while (!recent_.empty() && recent_.back() == largest) recent_.pop_back();
    while (!heap_.empty() && heap_.top() == largest) heap_.pop();
    return largest;
  }

 private:
  static constexpr std::size_t MOST_RECENT = 16;

  SmallVector<std::uint64_t, MOST_RECENT> recent_;  ///< Ascending.
  std::priority_queue<std::uint64_t, RecycledVector<std::uint64_t>> heap_;
};

}  // namespace primitiv::detail
