// Fetches a large graph into the cache ahead of a pass over it.
#pragma once

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// A pass jumps through the graph in steps that no processor foresees. So when it first comes to a page of operations,
/// this prefetches all that belongs to them.
class Prefetcher {
 public:
  /// For a pass over the operations up to `last`.
  Prefetcher(const GraphState &state, u32 last) : state_(state) {
    if (state.operations.size() < LEAST_OPERATIONS) return;
    is_fetched_.resize(last / PAGE + 1);
    is_fetched_.back() = true;
  }

  void visit(u32 id) {
    if (!is_fetched_.empty() && !is_fetched_[id / PAGE]) fetch(id / PAGE);
  }

 private:
  static constexpr u32 PAGE = 128;
  static constexpr u32 LEAST_OPERATIONS = 2048;  ///< A smaller graph stays in the cache.

  void fetch(u32 page);

  const GraphState &state_;
  RecycledVector<bool> is_fetched_;
};

}  // namespace primitiv::detail
