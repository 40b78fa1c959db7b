// Orders steps. Keeping to the recorded order keeps few values alive at once, as an eager run would.
#include <map>
#include <numeric>
#include <queue>
#include <unordered_map>

#include "primitiv/plan/key.h"
#include "primitiv/plan/passes.h"

namespace primitiv::plan {
namespace {

constexpr std::size_t REGULAR_MEETINGS = 3;

std::vector<u32> own_sets(const std::vector<Draft> &drafts) {
  std::vector<u32> set_of(drafts.size());
  std::iota(set_of.begin(), set_of.end(), 0);
  return set_of;
}

/// Sorts sets of drafts so that each follows those that it needs, taking the earliest recorded of those that are ready.
std::vector<u32> order_sets(const std::vector<Draft> &drafts, const std::vector<u32> &set_of) {
  const auto sets = static_cast<u32>(drafts.size());
  std::vector<u32> waiting(sets), priority(sets, NONE), order;
  std::vector<ShortList> followers(sets);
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
  std::vector<Depths> depths(drafts.size());
  for (const u32 d : order_sets(drafts, own_sets(drafts))) {
    u32 &early = depths[d].early;
    for (const u32 earlier : drafts[d].after) early = std::max(early, depths[earlier].early + drafts[earlier].has_work);
    for (const u32 earlier : drafts[d].after) depths[earlier].late = std::min(depths[earlier].late, early - 1);
  }
  return depths;
}

/// The large draft that a small one should stay close to, or NONE. To gather drafts with different anchors would keep
/// the large values of all of them alive at once.
std::vector<u32> find_anchors(const std::vector<Draft> &drafts, const Limits &limits) {
  const auto is_large = [&](u32 d) { return drafts[d].size > limits.small_loop; };
  const auto does_much = [&](u32 d) { return is_large(d) && drafts[d].has_work; };
  std::vector<u32> anchors(drafts.size(), NONE);
  for (u32 large = 0; large < drafts.size(); ++large) {
    if (!is_large(large)) continue;
    for (const u32 small : drafts[large].after) {
      if (is_large(small)) continue;
      const ShortList &sources = drafts[small].after;
      // A piece of a large array that needs nothing, as padding does, waits for that array.
      if (!drafts[large].has_work && sources.empty()) anchors[small] = large;
      // A link between two large steps stays with the first.
      const u32 *source = std::ranges::find_if(sources, does_much);
      if (drafts[large].has_work && source != sources.end()) anchors[small] = *source;
    }
  }
  return anchors;
}

/// All of a step but its sizes, addresses and arguments. Loops of one form can share a launch.
Key form_of(const Loop &loop) {
  const bool has_strided_rows = loop.rows && loop.rows->inner > 1;
  Key key{loop.deterministic, loop.rows.has_value(), has_strided_rows};
  for (const Term &term : loop.terms) {
    key.append(term.inputs);
    append_words(key, term.kind, term.op, term.per_row, term.view.rank, term.type);
  }
  for (const Store &store : loop.stores) {
    append_words(key, store.term, store.index, store.view.rank, store.type, store.replaces);
  }
  return key;
}

/// Steps of different forms can share a launch too, if this is equal: any small maps, and small matrix products of one
/// size whose operands lie alike. Other steps get nothing.
std::optional<Key> geometry_of(const Step &step, const Limits &limits) {
  const Loop *loop = step.loop();
  if (loop == nullptr || loop->rows || loop->size > limits.small_loop) return std::nullopt;
  Key key;
  const auto *product = step.as<ProductStep>();
  if (product == nullptr) return key;
  const Product &p = product->product;
  const bool is_one_matrix = p.form == Product::Form::MATRIX && p.batch_count() == 1;
  if (!is_one_matrix || std::uint64_t{loop->size} * p.k > limits.small_product) return std::nullopt;
  append_words(key, p.m, p.n, p.k, p.precision, loop->deterministic);
  append_words(key, p.a.transposed, p.a.leading, product->a_type, product->a.offset % per_vector(product->a_type));
  append_words(key, p.b.transposed, p.b.leading, product->b_type, product->b.offset % per_vector(product->b_type));
  return key;
}

/// Sorts drafts into sets that share a launch. A set is named by its first draft.
class Gathering {
 public:
  Gathering(const std::vector<Draft> &drafts, const Limits &limits)
      : drafts_(drafts),
        limits_(limits),
        depths_(find_depths(drafts)),
        anchors_(find_anchors(drafts, limits)),
        form_(drafts.size()),
        set_of_(own_sets(drafts)) {}

  std::vector<u32> run() {
    std::unordered_map<Key, std::vector<u32>, KeyHash> by_form;
    for (u32 d = 0; d < drafts_.size(); ++d) {
      const Step &step = drafts_[d].step;
      if (!drafts_[d].has_work || step.loop() == nullptr || drafts_[d].size > limits_.small_loop) continue;
      std::vector<u32> &alike = by_form[form_of(*step.loop())];
      alike.push_back(d);
      form_[d] = alike.front();
    }
    for (const auto &[form, alike] : by_form) {
      if (drafts_[alike.front()].step.as<Loop>() != nullptr) gather_alike(alike);
    }
    gather_regulars();
    return std::move(set_of_);
  }

 private:
  /// Loops of one form and depth become one set. Each takes the depth at which it finds more company: early for the
  /// look-ups of all time steps, late for their gradients and for parameters' updates.
  void gather_alike(const std::vector<u32> &alike) {
    std::map<u32, u32> company;  // By depth.
    for (const u32 d : alike) {
      ++company[depths_[d].early];
      if (depths_[d].late != depths_[d].early) ++company[depths_[d].late];
    }
    std::map<std::pair<u32, u32>, u32> sets;  // By depth and anchor.
    for (const u32 d : alike) {
      const auto [early, late] = depths_[d];
      const u32 depth = company[late] > company[early] ? late : early;
      depths_[d] = {depth, depth};
      set_of_[d] = sets.try_emplace({depth, anchors_[d]}, d).first->second;
    }
  }

  /// Steps of any forms that meet at one depth again and again, as the layers of a recurrent network do, become one set
  /// each time. A meeting that is rare would not repay the kernel that it needs.
  void gather_regulars() {
    std::map<std::pair<u32, Key>, std::vector<u32>> meetings;  // By depth and geometry.
    for (u32 d = 0; d < drafts_.size(); ++d) {
      if (!drafts_[d].has_work || anchors_[d] != NONE) continue;
      if (std::optional<Key> geometry = geometry_of(drafts_[d].step, limits_))
        meetings[{depths_[d].early, std::move(*geometry)}].push_back(d);
    }
    // Meetings need the same kernel if they have one geometry and the same forms.
    std::map<Key, std::vector<std::vector<u32>>> by_kernel;
    for (auto &[place, members] : meetings) {
      std::ranges::stable_sort(members, {}, [&](u32 d) { return form_[d]; });
      Key kernel = place.second;
      for (const u32 d : members) kernel.push_back(form_[d]);
      if (members.size() > 1) by_kernel[kernel].push_back(std::move(members));
    }
    for (const auto &[kernel, times] : by_kernel) {
      if (times.size() < REGULAR_MEETINGS) continue;
      for (const std::vector<u32> &members : times) {
        for (const u32 d : members) set_of_[d] = members.front();
      }
    }
  }

  const std::vector<Draft> &drafts_;
  const Limits &limits_;
  std::vector<Depths> depths_;
  std::vector<u32> anchors_;
  std::vector<u32> form_;  ///< The first draft of the same form.
  std::vector<u32> set_of_;
};

}  // namespace

std::vector<u32> schedule(std::vector<Draft> &drafts, const Limits &limits) {
  const std::vector<u32> set_of = limits.small_loop > 0 ? Gathering(drafts, limits).run() : own_sets(drafts);
  std::vector<ShortList> sets(drafts.size());
  for (u32 d = 0; d < drafts.size(); ++d) sets[set_of[d]].push_back(d);

  std::vector<u32> order;
  order.reserve(drafts.size());
  for (const u32 set : order_sets(drafts, set_of)) {
    for (const u32 d : sets[set]) {
      drafts[d].step.joins_previous = d != sets[set].front();
      order.push_back(d);
    }
  }
  return order;
}

}  // namespace primitiv::plan
