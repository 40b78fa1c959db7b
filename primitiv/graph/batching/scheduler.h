// Automatic batching: decides which operations of a graph run together, and in what order.
#pragma once

#include <algorithm>
#include <tuple>

#include "primitiv/graph/state.h"

namespace primitiv::detail {

/// Collects operations that wait to be evaluated, and sorts them into groups whose members may share a batch.
///
/// The schedule is made from the last operation to the first. An operation is ready once all its readers are scheduled.
/// Of the groups with ready members, the one that lies nearest to the end on average comes next, with all those
/// members. Groups that share a weight wait for all others, so that their batches grow as large as they can. This is
/// the agenda of Neubig, Goldberg and Dyer (2017), run backwards, so that each level of a tree reads only the level
/// below it.
///
/// Sums of one shape are in one group whatever their lengths, and so are the divisions that make means of them. Where
/// the lengths differ, the number of all terms probably changes with each training step. Batches of just that size are
/// then padded to a round one, so that their plan is found again.
class BatchScheduler {
 public:
  explicit BatchScheduler(GraphState &state) : state_(state) {}

  bool has(u32 id) const {
    const u32 item = state_.operations[id].scheduler_item;
    return item < items_.size() && items_[item].id == id;
  }
  /// The operations that give its arguments must be evaluated, or added before it.
  void add(u32 id);
  /// Evaluates all operations that were added, and forgets them.
  void run();

 private:
  struct Item {
    u32 id;
    u32 first_producer, producer_count = 0;  ///< In `producers_`.
    u32 group = NONE;                        ///< None if it runs alone.
    u32 own_group = NONE;                    ///< That of its Function, if `group` is one for several Functions.
    u32 representative = NONE;               ///< If its whole group gives one value: the first of those operations.
    u32 height = 0;                          ///< The longest path from it to the end.
    u32 unscheduled_readers = 0;
    u32 terms = 0;  ///< Of a list, or of an addition with those of the partial sums that it reads.
    bool is_list = false;
    bool is_sum = false;          ///< A list, or the last addition of a long chain.
    bool is_partial_sum = false;  ///< An addition that only another addition reads.
    bool is_skipped = false;      ///< A partial sum that a long sum replaces.
  };
  struct Group {
    bool has_weight() const { return std::ranges::count(is_shared, true) > 0; }

    const Function *function;             ///< Null in a group for several Functions.
    SmallVector<bool, 8> is_shared = {};  ///< For each argument: whether all members have the same value there.
    bool scales = false;                  ///< Its Function multiplies or divides by a number.
    u32 representative = NONE;
    u32 count = 0;
    std::uint64_t total_height = 0;
    IndexList ready = {};
  };

  std::span<const u32> producers_of(const Item &item) const {
    return std::span(producers_).subspan(item.first_producer, item.producer_count);
  }
  Item *waiting_producer_of(u32 index);
  u32 shared_value(const Operation &operation, u32 argument);
  u32 group_of(const Operation &operation);
  u32 joint_group(const Operation &operation, u32 kind);
  void add_list(Item &item);
  void count_terms(Item &item);
  void measure_heights();
  void schedule();
  IndexList prefetch_operations(std::span<const u32> items) const;
  std::span<const u32> items_of_stage(std::size_t stage) const;
  bool have_one_function(std::span<const u32> items) const;
  void find_counts_to_pad();
  u32 padded(std::size_t count) const;
  void run_stage(std::span<const u32> items);
  void run_group(std::span<const u32> items, const Group &group);
  void run_as_sums(std::span<const u32> items);

  GraphState &state_;
  std::vector<Item> items_;     ///< Each comes after those that it reads.
  std::vector<u32> producers_;  ///< The items that each item reads, one item after another.
  std::vector<Group> groups_;
  RecycledMap<IndexList, u32> group_by_shared_values_;
  /// By what they do, the placement and the type of the result, and whether that has a gradient.
  RecycledMap<std::tuple<u32, const Placement *, Type, bool>, u32> joint_groups_;
  u32 list_terms_ = 0;   ///< Of all lists together.
  u32 long_chains_ = 0;  ///< The chains of additions that are long if there are several.
  IndexList counts_to_pad_;
  /// The items of each stage, the last stage first, and where each stage starts.
  std::vector<u32> stages_, stage_starts_;
};

}  // namespace primitiv::detail
