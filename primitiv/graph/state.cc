#include "primitiv/graph/state.h"

#include <mutex>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"

namespace primitiv::detail {
namespace {

// Neither has a destructor, since a global graph may die late.
std::mutex anchors_mutex;
GraphAnchor *idle_anchors = nullptr;

}  // namespace

GraphState::GraphState(Graph &owner) : graph(&owner) {
  const std::lock_guard lock(anchors_mutex);
  anchor = idle_anchors != nullptr ? std::exchange(idle_anchors, idle_anchors->next_idle) : new GraphAnchor;
  anchor->state = this;
}

GraphState::~GraphState() {
  const std::lock_guard lock(anchors_mutex);
  ++anchor->generation;
  anchor->next_idle = std::exchange(idle_anchors, anchor);
}

RecycledVector<std::shared_ptr<Runtime>> GraphState::clear() {
  ++anchor->generation;
  operations.clear();
  outputs.clear();
  arguments.clear();
  if (open_region != NONE) open_region = 0;

  stored.clear();
  first_free_stored = NONE;
  saved.clear();
  draws.clear();
  stage = 0;

  if (batches.size() == 0) idle_scheduler.reset();
  batchable_count = 0;
  batches.clear();
  stacks.clear();
  batch_lists.clear();

  passes_on_grown_graph = size_at_last_pass = 0;
  return interned.clear();
}

void GraphState::warn_of_growth() {
  if (std::exchange(has_warned_of_growth, true)) return;
  PRIMITIV_LOG(WARN, "a graph has grown to {} operations over {} backward passes; call Graph::clear() at each step",
               operations.size(), passes_on_grown_graph);
}

void NodeInternals::refuse(const Node &node, const char *caller) {
  PRIMITIV_REQUIRE(
      is_valid(node), "Node: the node is invalid; {}",
      node.anchor_ == nullptr ? "it was default-built or moved from" : "its graph was cleared or destroyed");
  PRIMITIV_FAIL("{}: nodes of different graphs cannot be mixed", caller);
}

}  // namespace primitiv::detail
