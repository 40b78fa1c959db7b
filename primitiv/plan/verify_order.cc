// Checks that the dependency graph orders every pair of steps that conflict over a byte of memory.
//
// A forward sweep remembers the latest writer of each byte, and requires a path from that writer to every later access
// (read after write, and write after write). A backward sweep remembers the next writer, and requires a path from every
// read to that writer (write after read). All other conflicts are ordered by chains of these.
#include <fmt/format.h>

#include <map>

#include "primitiv/plan/verify.h"

namespace primitiv::plan {
namespace {

/// A strided store is tracked up to this many ranges, which bounds the verifier's time and memory.
constexpr std::size_t MAX_RANGES_OF_A_STORE = 1 << 16;

/// For each byte, the step that was last recorded as its writer.
class Writers {
 public:
  Writers() { starts_.emplace(Byte(0, -1), NONE); }

  /// Calls `visit(step)` for each stretch of the range, with NONE if no step has written it.
  template <typename Visit>
  void for_each(const ByteRange &range, Visit visit) const {
    auto stretch = std::prev(starts_.upper_bound({range.slot, range.begin}));
    for (; stretch != starts_.end() && stretch->first < Byte(range.slot, range.end); ++stretch) visit(stretch->second);
  }

  void record(const ByteRange &range, u32 step) {
    const Byte begin(range.slot, range.begin), end(range.slot, range.end);
    const u32 writer_at_end = std::prev(starts_.upper_bound(end))->second;
    starts_.erase(starts_.lower_bound(begin), starts_.upper_bound(end));
    starts_.emplace(begin, step);
    starts_.emplace(end, writer_at_end);
  }

 private:
  using Byte = std::pair<u32, std::int64_t>;  ///< A slot, and an offset in it.

  std::map<Byte, u32> starts_;  ///< A stretch reaches from its key to the next key.
};

/// A breadth-first search from one node, which goes only as far as each question needs.
class Search {
 public:
  explicit Search(std::size_t nodes) : neighbours(nodes), reached_from_(nodes, NONE) {}

  void start_at(u32 node) {
    start_ = node;
    queue_.assign(1, node);
    next_ = 0;
  }

  bool reaches(u32 node) {
    for (; reached_from_[node] != start_ && next_ < queue_.size(); ++next_) {
      for (const u32 neighbour : neighbours[queue_[next_]]) {
        if (std::exchange(reached_from_[neighbour], start_) != start_) queue_.push_back(neighbour);
      }
    }
    return reached_from_[node] == start_;
  }

  std::vector<std::vector<u32>> neighbours;

 private:
  std::vector<u32> reached_from_, queue_;
  std::size_t next_ = 0;
  u32 start_ = NONE;
};

/// Whether the write replaces just the elements that the read has loaded, each at its own position and after its last
/// load. That is the only way in which a step may overwrite its own input.
bool is_in_place(const Step &step, const Access &read, const Access &write) {
  if (read.term == nullptr || write.store == nullptr) return false;
  const Term &load = *read.term;
  const Store &store = *write.store;
  const Loop &loop = *step.loop();
  const auto load_id = static_cast<u32>(&load - loop.terms.data());
  const auto loads_again = [&](const Phase &phase) { return std::ranges::count(phase.terms, load_id) > 0; };
  const std::size_t later = std::min<std::size_t>(loop.terms[store.term].phase + 1, loop.phases.size());
  return load.kind == Term::Kind::LOAD && store.index == NONE && load.view == store.view &&
         bytes_of(load.type) == bytes_of(store.type) &&
         std::ranges::none_of(std::span(loop.phases).subspan(later), loads_again);
}

class OrderVerifier {
 public:
  OrderVerifier(const Plan &plan, std::span<const Footprint> footprints)
      : plan_(plan),
        footprints_(footprints),
        predecessors_(plan.dependencies.nodes.size()),
        successors_(plan.dependencies.nodes.size()) {
    // Inputs and host data are written before the run.
    for (const Slot &slot : plan.slots) {
      may_lack_writer_.push_back(slot.kind == Slot::Kind::INPUT || slot.kind == Slot::Kind::HOST);
    }
  }

  void read_graph() {
    const Dependencies &graph = plan_.dependencies;
    for (u32 node = 0, edges_begin = 0; node < graph.nodes.size(); ++node) {
      const auto [step, edges_end] = graph.nodes[node];
      if (edges_end < std::exchange(edges_begin, edges_end) || edges_end > graph.edges.size()) {
        throw InvalidPlan("the edges of a node lie outside the list of edges");
      }
      for (const u32 earlier : graph.predecessors(node)) {
        if (earlier >= node) throw InvalidPlan("an edge does not come from an earlier node");
        predecessors_.neighbours[node].push_back(earlier);
        successors_.neighbours[earlier].push_back(node);
      }
      if (step == NONE) continue;
      if (step != node_of_.size()) throw InvalidPlan("the nodes do not come in the order of their steps");
      node_of_.push_back(node);
    }
    if (node_of_.size() != plan_.steps.size()) throw InvalidPlan("each step must have exactly one node");
  }

  void check_joined_steps() const {
    const Dependencies &graph = plan_.dependencies;
    // For each node, how many of the first steps it takes to include the node and all that it follows.
    std::vector<u32> steps_needed(graph.nodes.size());
    for (u32 node = 0, launch_start = 0; node < graph.nodes.size(); ++node) {
      u32 &needed = steps_needed[node];
      for (const u32 earlier : graph.predecessors(node)) needed = std::max(needed, steps_needed[earlier]);
      const u32 step = graph.nodes[node].step;
      if (step == NONE) continue;
      if (!plan_.steps[step].joins_previous) launch_start = step;
      if (needed > launch_start) fail(step, "it depends on step {}, which may share its launch", needed - 1);
      needed = step + 1;
    }
  }

  void sweep_forward(std::span<const ByteRange> results) {
    Writers latest;
    for (u32 step = 0; step < footprints_.size(); ++step) {
      predecessors_.start_at(node_of_[step]);
      for (const Access &read : footprints_[step].reads) check_read(step, read.bounds, latest);
      check_early_read(step, latest);
      for (const Access &write : footprints_[step].writes) {
        // A scatter changes only some elements, so the others must be there already.
        if (write.store != nullptr && write.store->index != NONE) check_read(step, write.bounds, latest);
        check_and_record_write(step, write, latest);
      }
    }
    for (const ByteRange &result : results) {
      latest.for_each(result, [&](u32 writer) {
        if (writer == NONE && !may_lack_writer_[result.slot]) throw InvalidPlan("no step writes a part of a result");
      });
    }
  }

  void sweep_backward() {
    Writers next;
    for (auto step = static_cast<u32>(footprints_.size()); step-- > 0;) {
      successors_.start_at(node_of_[step]);
      for (const Access &read : footprints_[step].reads) {
        next.for_each(read.bounds, [&](u32 writer) {
          if (writer == NONE || successors_.reaches(node_of_[writer])) return;
          fail(writer, "it overwrites what step {} reads, but does not depend on that step", step);
        });
      }
      for (const Access &write : footprints_[step].writes) {
        for (const ByteRange &range : written_ranges(write, MAX_RANGES_OF_A_STORE)) next.record(range, step);
      }
    }
  }

 private:
  [[noreturn]] void fail(u32 step, fmt::format_string<u32 &> fault, u32 number) const {
    throw InvalidPlan(plan_, step, fmt::format(fault, number));
  }

  void check_read(u32 step, const ByteRange &range, const Writers &latest) {
    latest.for_each(range, [&](u32 writer) {
      if (writer == NONE) {
        if (!may_lack_writer_[range.slot])
          fail(step, "it reads a part of slot {} that no step has written", range.slot);
      } else if (!predecessors_.reaches(node_of_[writer])) {
        fail(step, "it reads what step {} writes, but does not depend on that step", writer);
      }
    });
  }

  /// A kernel may fetch an operand that is marked as an input before the steps that precede it have ended.
  void check_early_read(u32 step, const Writers &latest) const {
    const auto *product = plan_.steps[step].as<ProductStep>();
    if (product == nullptr || !product->a_is_input) return;
    latest.for_each(footprints_[step].reads[0].bounds, [&](u32 writer) {
      if (writer != NONE) fail(step, "its first operand is marked as an input, but step {} writes it", writer);
    });
  }

  void check_and_record_write(u32 step, const Access &write, Writers &latest) {
    const std::vector<ByteRange> ranges = written_ranges(write, MAX_RANGES_OF_A_STORE);
    if (ranges.size() == MAX_RANGES_OF_A_STORE) may_lack_writer_[write.bounds.slot] = true;
    for (const Access &read : footprints_[step].reads) {
      if (!read.bounds.overlaps(write.bounds) || is_in_place(plan_.steps[step], read, write)) continue;
      if (std::ranges::any_of(ranges, [&](const ByteRange &range) { return range.overlaps(read.bounds); })) {
        fail(step, "it overwrites a part of slot {} that it may still have to read", write.bounds.slot);
      }
    }
    for (const ByteRange &range : ranges) {
      latest.for_each(range, [&](u32 writer) {
        if (writer == step) fail(step, "it writes a part of slot {} twice", range.slot);
        if (writer == NONE || predecessors_.reaches(node_of_[writer])) return;
        fail(step, "it overwrites what step {} writes, but does not depend on that step", writer);
      });
      latest.record(range, step);
    }
  }

  const Plan &plan_;
  std::span<const Footprint> footprints_;
  Search predecessors_, successors_;
  std::vector<u32> node_of_;           ///< For each step.
  std::vector<bool> may_lack_writer_;  ///< For each slot: whether it may hold data whose writer is not on record.
};

}  // namespace

void verify_order(const Plan &plan, std::span<const Footprint> footprints, std::span<const ByteRange> results) {
  OrderVerifier verifier(plan, footprints);
  verifier.read_graph();
  verifier.check_joined_steps();
  verifier.sweep_forward(results);
  verifier.sweep_backward();
}

}  // namespace primitiv::plan
