// Orders steps. Keeping to the recorded order keeps few values alive at once, as an eager run would.
#include <queue>
#include <unordered_map>

#include "primitiv/plan/key.h"
#include "primitiv/plan/passes.h"

namespace primitiv::plan {
namespace {

/// Sorts sets of drafts so that each follows those that it needs, taking the earliest recorded of those that are ready.
std::vector<u32> order_sets(const std::vector<Draft> &drafts, const std::vector<u32> &set_of, u32 sets) {
  std::vector<u32> waiting(sets), priority(sets, NONE), order;
  std::vector<std::vector<u32>> followers(sets);
  for (u32 d = 0; d < drafts.size(); ++d) {
    priority[set_of[d]] = std::min(priority[set_of[d]], drafts[d].first_instruction);
    for (const u32 earlier : drafts[d].after) {
      followers[set_of[earlier]].push_back(set_of[d]);
      ++waiting[set_of[d]];
    }
  }
  using Entry = std::pair<u32, u32>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  for (u32 set = 0; set < sets; ++set) {
    if (waiting[set] == 0) ready.emplace(priority[set], set);
  }
  while (!ready.empty()) {
    order.push_back(ready.top().second);
    ready.pop();
    for (const u32 set : followers[order.back()]) {
      if (--waiting[set] == 0) ready.emplace(priority[set], set);
    }
  }
  return order;
}

/// The longest path to each draft; drafts of one depth are independent. Those that nothing follows, such as
/// parameters' updates, all count as last.
std::vector<u32> depths(const std::vector<Draft> &drafts) {
  const auto count = static_cast<u32>(drafts.size());
  std::vector<u32> own_set(count), depth(count), result(count, NONE);
  for (u32 d = 0; d < count; ++d) own_set[d] = d;
  for (const u32 d : order_sets(drafts, own_set, count)) {
    for (const u32 earlier : drafts[d].after) {
      depth[d] = std::max(depth[d], depth[earlier] + drafts[earlier].has_work());
      result[earlier] = depth[earlier];
    }
  }
  return result;
}

/// All of a step but its sizes, addresses and arguments.
Key form_of(const Step &step, u32 depth) {
  const Loop &loop = step.loop;
  Key key{depth, step.deterministic, loop.rows ? 1U + (loop.rows->inner > 1) : 0U};
  for (const Term &term : loop.terms) {
    key.insert(key.end(), {static_cast<u32>(term.kind), static_cast<u32>(term.op), term.per_row, term.inputs[0],
                           term.inputs[1], term.inputs[2], term.view.rank});
  }
  for (const Store &store : loop.stores) key.insert(key.end(), {store.term, store.index, store.view.rank});
  return key;
}

}  // namespace

std::vector<Step> schedule(std::vector<Draft> drafts, const Limits &limits) {
  const std::vector<u32> depth = depths(drafts);
  std::vector<std::vector<u32>> sets;
  std::vector<u32> set_of(drafts.size());
  std::unordered_map<Key, u32, KeyHash> set_by_form;
  for (u32 d = 0; d < drafts.size(); ++d) {
    const Step &step = drafts[d].step;
    set_of[d] = static_cast<u32>(sets.size());
    if (drafts[d].has_work() && !step.product && step.loop.size <= limits.small_loop) {
      set_of[d] = set_by_form.emplace(form_of(step, depth[d]), set_of[d]).first->second;
    }
    if (set_of[d] == sets.size()) sets.emplace_back();
    sets[set_of[d]].push_back(d);
  }

  std::vector<Step> steps;
  for (const u32 set : order_sets(drafts, set_of, static_cast<u32>(sets.size()))) {
    for (const u32 d : sets[set]) {
      drafts[d].step.joins_previous = d != sets[set].front();
      if (drafts[d].has_work()) steps.push_back(std::move(drafts[d].step));
    }
  }
  return steps;
}

}  // namespace primitiv::plan
