// Orders steps. Keeping to the recorded order keeps few values alive at once, as an eager run would.
#include <map>
#include <numeric>
#include <queue>
#include <unordered_map>

#include "primitiv/plan/key.h"
#include "primitiv/plan/passes.h"

namespace primitiv::plan {
namespace {

/// Sorts sets of drafts so that each follows those that it needs, taking the earliest recorded of those that are ready.
std::vector<u32> order_sets(const std::vector<Draft> &drafts, const std::vector<u32> &set_of) {
  const auto sets = static_cast<u32>(drafts.size());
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

/// The depths at which a draft may run: `early` is the longest path to it, and `late` is just before its first
/// follower. Whichever of the two each draft takes, those of one depth are independent.
struct Depths {
  u32 early = 0, late = NONE;
};

std::vector<Depths> find_depths(const std::vector<Draft> &drafts) {
  const auto count = static_cast<u32>(drafts.size());
  std::vector<u32> own_set(count);
  std::iota(own_set.begin(), own_set.end(), 0);
  std::vector<Depths> depths(count);
  for (const u32 d : order_sets(drafts, own_set)) {
    u32 &early = depths[d].early;
    for (const u32 earlier : drafts[d].after)
      early = std::max(early, depths[earlier].early + drafts[earlier].has_work());
    for (const u32 earlier : drafts[d].after) depths[earlier].late = std::min(depths[earlier].late, early - 1);
  }
  return depths;
}

/// All of a step but its sizes, addresses and arguments.
Key form_of(const Step &step) {
  const Loop &loop = step.loop;
  Key key{step.deterministic, loop.rows ? 1U + (loop.rows->inner > 1) : 0U};
  for (const Term &term : loop.terms) {
    key.insert(key.end(), {static_cast<u32>(term.kind), static_cast<u32>(term.op), term.per_row, term.inputs[0],
                           term.inputs[1], term.inputs[2], term.view.rank});
  }
  for (const Store &store : loop.stores) key.insert(key.end(), {store.term, store.index, store.view.rank});
  return key;
}

/// Puts small loops of one form and depth into one set. Each takes the depth at which it finds more company: early for
/// the look-ups of all time steps, late for their gradients and for parameters' updates.
std::vector<u32> gather_sets(const std::vector<Draft> &drafts, const Limits &limits) {
  const std::vector<Depths> depths = find_depths(drafts);
  std::unordered_map<Key, std::vector<u32>, KeyHash> by_form;
  std::vector<u32> set_of(drafts.size());
  for (u32 d = 0; d < drafts.size(); ++d) {
    const Step &step = drafts[d].step;
    set_of[d] = d;
    if (drafts[d].has_work() && !step.product && step.loop.size <= limits.small_loop)
      by_form[form_of(step)].push_back(d);
  }
  for (const auto &[form, alike] : by_form) {
    std::map<u32, u32> company, first;
    for (const u32 d : alike) {
      ++company[depths[d].early];
      if (depths[d].late != depths[d].early) ++company[depths[d].late];
    }
    for (const u32 d : alike) {
      const auto [early, late] = depths[d];
      set_of[d] = first.emplace(company[late] > company[early] ? late : early, d).first->second;
    }
  }
  return set_of;
}

}  // namespace

std::vector<Step> schedule(std::vector<Draft> drafts, const Limits &limits) {
  const std::vector<u32> set_of = gather_sets(drafts, limits);
  std::vector<std::vector<u32>> sets(drafts.size());
  for (u32 d = 0; d < drafts.size(); ++d) sets[set_of[d]].push_back(d);

  std::vector<Step> steps;
  for (const u32 set : order_sets(drafts, set_of)) {
    for (const u32 d : sets[set]) {
      drafts[d].step.joins_previous = d != sets[set].front();
      if (drafts[d].has_work()) steps.push_back(std::move(drafts[d].step));
    }
  }
  return steps;
}

}  // namespace primitiv::plan
