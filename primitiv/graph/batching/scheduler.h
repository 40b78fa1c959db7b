// Decides which operations of a graph run together, and in what order.
#pragma once

#include <algorithm>

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// Operations that wait to be evaluated. They are scheduled from the last to the first: of the kinds that have members
/// whose readers are all scheduled, the one that is nearest to the end on average comes next, with all those members.
/// Those with a weight wait for all others.
/// This is the agenda of Neubig, Goldberg and Dyer (2017), backwards, so that a tree's level reads only the next one.
class GraphState::BatchScheduler {
 public:
  explicit BatchScheduler(GraphState &state) : state_(state) {}

  bool has(u32 id) const {
    const u32 place = state_.operations[id].place;
    return place < items_.size() && items_[place].id == id;
  }
  /// Each of its arguments must be evaluated or on the agenda.
  void add(u32 id);
  /// Evaluates all, and leaves the agenda empty.
  void run();

 private:
  struct Item {
    u32 id;
    u32 first_source, source_count = 0;
    u32 kind = NONE;              ///< None if it runs alone.
    u32 original = NONE;          ///< If all of its kind give the same: the first of them.
    u32 height = 0;               ///< The longest path to the end.
    u32 readers = 0;              ///< Those that are not scheduled yet.
    u32 terms = 0;                ///< Of an addition, with those of its partial sums.
    bool is_partial_sum = false;  ///< An addition that only another reads.
    bool is_within_sum = false;   ///< One that a reduction makes needless.
  };
  struct Kind {
    bool has_weight() const { return std::ranges::count(shared, true) > 0; }

    const Function *function;
    SmallVector<bool, 8> shared = {};  ///< The arguments that its members have in common.
    u32 original = NONE;
    u32 count = 0;
    std::uint64_t heights = 0;
    Numbers ready = {};
  };

  std::span<const u32> sources_of(const Item &item) const {
    return std::span(sources_).subspan(item.first_source, item.source_count);
  }
  Item *producer(u32 index);
  u32 identity(const Operation &operation, u32 argument);
  u32 kind_of(const Operation &operation);
  void count_terms(Item &item);
  void measure();
  void schedule();
  Numbers fetch(std::span<const u32> places) const;
  void run_alike(std::span<const u32> places);
  void run_sum(u32 id);

  GraphState &state_;
  std::vector<Item> items_;   ///< Each comes after its sources.
  std::vector<u32> sources_;  ///< The places of the items that items read.
  std::vector<Kind> kinds_;
  RecycledMap<Numbers, u32> by_identities_;
  /// The places of the items that run together, the last ones first, and where each such turn starts.
  std::vector<u32> turns_, turn_starts_;
};

}  // namespace primitiv::detail
