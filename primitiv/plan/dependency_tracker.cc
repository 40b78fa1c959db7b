// Turns the reads and writes of each draft, and the reuse of memory, into the nodes and edges of the dependency graph.
#include "primitiv/plan/dependency_tracker.h"

#include <numeric>

namespace primitiv::plan {
namespace {

/// The slot goes above the bits that a cell's offset can have.
std::uint64_t scratch_key(u32 slot, std::size_t cell) { return std::uint64_t{slot} << 40 | cell; }

}  // namespace

DependencyTracker::DependencyTracker(std::size_t drafts, std::size_t values)
    : node_of_draft_(drafts, NONE), lease_of_allocation_(values), leases_(values) {
  std::iota(lease_of_allocation_.begin(), lease_of_allocation_.end(), 0);
  nodes_.reserve(2 * drafts);
  last_successor_.reserve(2 * drafts);
  edges_.reserve(4 * drafts);
  reads_.reserve(4 * drafts);
}

// The predecessors may hold NONE and repetitions. A barrier needs at least two distinct ones: otherwise this adds no
// node, and returns the only predecessor or NONE.
u32 DependencyTracker::add_node(u32 step, const ShortList &predecessors) {
  const auto node = static_cast<u32>(nodes_.size());
  const std::size_t first_edge = edges_.size();
  for (const u32 earlier : predecessors) {
    if (earlier != NONE && std::exchange(last_successor_[earlier], node) != node) edges_.push_back(earlier);
  }
  if (step == NONE && edges_.size() == first_edge) return NONE;
  if (step == NONE && edges_.size() == first_edge + 1) {
    const u32 only = edges_.back();
    edges_.pop_back();
    last_successor_[only] = NONE;
    return only;
  }
  nodes_.push_back({step, static_cast<u32>(edges_.size())});
  last_successor_.push_back(NONE);
  return node;
}

// Returns a node that follows all reads of the lease so far. That node then replaces the list of reads, so that several
// allocations which divide up the memory share one barrier.
u32 DependencyTracker::end_of_reads(u32 lease) {
  const u32 head = leases_[lease].last_read;
  if (head == NONE) return NONE;
  if (reads_[head].previous != NONE) {
    ShortList readers;
    for (u32 read = head; read != NONE; read = reads_[read].previous) readers.push_back(reads_[read].node);
    reads_[head] = {add_node(NONE, readers), NONE};
  }
  return reads_[head].node;
}

void DependencyTracker::take_scratch(u32 allocation, u32 slot, std::size_t begin, std::size_t end) {
  const std::uint64_t end_key = scratch_key(slot, end);
  const auto first = latest_lease_.try_emplace(scratch_key(slot, begin), NONE).first;
  ShortList earlier_reads;
  u32 last_lease = NONE;
  auto next = first;
  for (; next != latest_lease_.end() && next->first < end_key; ++next) {
    last_lease = next->second;
    if (last_lease != NONE) earlier_reads.push_back(end_of_reads(last_lease));
  }
  // What is left of the last stretch keeps its lease, unless the next stretch starts right at the end.
  if (next == latest_lease_.end() || next->first != end_key)
    next = latest_lease_.emplace_hint(next, end_key, last_lease);
  for (auto covered = std::next(first); covered != next;) covered = latest_lease_.erase(covered);
  first->second = allocation;
  leases_[allocation].writable_after = earlier_reads.size() == 1 ? earlier_reads[0] : add_node(NONE, earlier_reads);
}

void DependencyTracker::overwrite(u32 allocation, u32 input) {
  const u32 lease = lease_of_allocation_[allocation] = lease_of_allocation_[input];
  leases_[lease] = {.writable_after = end_of_reads(lease)};
}

void DependencyTracker::add_draft(u32 draft, u32 step, const ShortList &after, const ShortList &reads,
                                  const ShortList &writes) {
  ShortList predecessors;
  for (const u32 earlier : after) predecessors.push_back(node_of_draft_[earlier]);
  for (const u32 allocation : writes) predecessors.push_back(leases_[lease_of_allocation_[allocation]].writable_after);
  const u32 node = node_of_draft_[draft] = add_node(step, predecessors);
  if (step == NONE) return;
  for (const u32 allocation : reads) {
    u32 &head = leases_[lease_of_allocation_[allocation]].last_read;
    if (head != NONE && reads_[head].node == node) continue;
    reads_.push_back({node, head});
    head = static_cast<u32>(reads_.size() - 1);
  }
}

}  // namespace primitiv::plan
