// Decides which operations of a graph run together, and in what order.
#pragma once

#include <unordered_set>

#include "primitiv/core/graph_state.h"

namespace primitiv::detail {

/// Operations that wait to be evaluated. They are scheduled from the last to the first: of the kinds that have members
/// whose readers are all scheduled, the one that is nearest to the end on average comes next, with all those members.
/// This is the agenda of Neubig, Goldberg and Dyer (2017), backwards, so that a tree's level reads only the next one.
class GraphState::Agenda {
 public:
  explicit Agenda(GraphState &state) : state_(state), leaders_(0, Alike{this}, Alike{this}) {}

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
    u32 kind = NONE;      ///< None if it runs alone.
    u32 original = NONE;  ///< If weights alone decide its results: the first operation with the same.
    u32 height = 0;       ///< The longest path to the end.
    u32 readers = 0;      ///< Those that are not scheduled yet.
    u32 terms = 0;        ///< Of an addition, with those of the additions that only it reads.
    bool is_within_sum = false;
  };
  struct Kind {
    std::uint64_t heights = 0;
    u32 count = 0;
    std::vector<u32> ready = {};
  };
  /// Hashes and compares operations by id. Those that are alike differ only in their ids and their samples.
  struct Alike {
    std::size_t operator()(u32 id) const;
    bool operator()(u32 first, u32 second) const;
    const Agenda *agenda;
  };

  Item *producer(u32 index);
  std::uintptr_t identity(const Operation &operation, u32 argument) const;
  void count_terms(Item &item);
  void measure();
  std::vector<std::vector<u32>> schedule();
  void run_alike(const std::vector<u32> &ids);
  void run_sum(u32 id);

  GraphState &state_;
  std::vector<Item> items_;  ///< Each comes after its arguments' producers.
  std::vector<Kind> kinds_;
  std::unordered_set<u32, Alike, Alike> leaders_;
};

}  // namespace primitiv::detail
