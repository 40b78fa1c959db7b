// The dependency graph of a plan, which says which steps must end before another may start.
#pragma once

#include <span>
#include <vector>

#include "primitiv/plan/program.h"

namespace primitiv::plan {

/// A directed acyclic graph. Any order or overlap of the steps that respects it gives the same results. Its edges come
/// from data (a step reads what another wrote) and from the reuse of memory (a step overwrites what another read).
/// Memory that a backend adds of its own, such as the workspace of split-K, is not covered.
///
/// A node is either a step or a barrier, which does no work. If m steps must all follow n others, a barrier between
/// them takes m + n edges instead of m * n, so the graph stays linear in the size of the program.
struct Dependencies {
  struct Node {
    u32 step;       ///< An index into Plan::steps, or NONE for a barrier.
    u32 edges_end;  ///< Where its predecessors end in `edges`. They start where those of the node before end.
  };

  /// The nodes that must end before `node` starts. They all have lower numbers.
  std::span<const u32> predecessors(u32 node) const {
    const u32 begin = node == 0 ? 0 : nodes[node - 1].edges_end;
    return std::span(edges).subspan(begin, nodes[node].edges_end - begin);
  }

  std::vector<Node> nodes;  ///< Every step has one node, and these come in the order of the steps.
  std::vector<u32> edges;
};

}  // namespace primitiv::plan
