// Builds a plan's dependency graph while buffer assignment walks through the drafts in order. The edges for data come
// from the drafts. For memory, the rule is that the writers of an allocation follow all readers of the allocations
// that lay there before. The earlier writers need no edges, since each of them precedes one of those readers.
#pragma once

#include "primitiv/plan/passes.h"

namespace primitiv::plan {

/// An allocation is named by the number of the value that it holds.
class DependencyTracker {
 public:
  DependencyTracker(std::size_t drafts, std::size_t values);

  /// Notes that an allocation gets the cells from `begin` to `end` of a scratch slot. `begin` must be 0 or the end of a
  /// live allocation.
  void take_scratch(u32 allocation, u32 slot, std::size_t begin, std::size_t end);
  /// Notes that the next draft writes an allocation in place, over one of its inputs.
  void overwrite(u32 allocation, u32 input);
  /// Adds a draft that needs the results of the drafts in `after`. `step` is its place in the plan, or NONE if it does
  /// no work. `reads` may leave out the allocations that are never overwritten.
  void add_draft(u32 draft, u32 step, const ShortList &after, const ShortList &reads, const ShortList &writes);

  Dependencies finish() const { return {{nodes_.begin(), nodes_.end()}, {edges_.begin(), edges_.end()}}; }

 private:
  /// A stretch of memory, from when it is allocated until it is free again. Allocations that overwrite each other in
  /// place share one lease.
  struct Lease {
    u32 writable_after = NONE;  ///< The node that its writers must follow.
    u32 last_read = NONE;       ///< The head of its list in `reads_`.
  };
  struct Read {
    u32 node, previous;
  };

  u32 end_of_reads(u32 lease);
  u32 add_node(u32 step, const ShortList &predecessors);

  std::vector<Dependencies::Node> nodes_;
  std::vector<u32> edges_;
  std::vector<u32> last_successor_;  ///< For each node. It serves to drop repeated edges.
  std::vector<u32> node_of_draft_;
  std::vector<u32> lease_of_allocation_;
  std::vector<Lease> leases_;
  std::vector<Read> reads_;
  /// The latest lease of each stretch of scratch memory, or NONE. A stretch reaches from its key to the next key.
  detail::RecycledMap<std::uint64_t, u32> latest_lease_;
};

}  // namespace primitiv::plan
