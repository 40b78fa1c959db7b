// Scheduling: orders the steps, and fuses small independent ones horizontally, so that they share a launch. The order
// stays close to the recorded one, which keeps few values alive at once, as eager execution would.
#include <map>
#include <numeric>
#include <queue>
#include <unordered_map>

#include "primitiv/plan/key.h"
#include "primitiv/plan/passes.h"

namespace primitiv::plan {
namespace {

constexpr std::size_t MIN_RECURRENCES = 3;

std::vector<u32> own_sets(const std::vector<Draft> &drafts) {
  std::vector<u32> set_of(drafts.size());
  std::iota(set_of.begin(), set_of.end(), 0);
  return set_of;
}

/// Sorts sets of drafts topologically. Of the sets that are ready, the one that was recorded first comes next.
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

/// The depths in the graph at which a draft may run. `early` is the length of the longest path to it, and `late` is one
/// less than the early depth of its first follower. Drafts of equal depth are independent, whichever of the two depths
/// each one takes.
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

/// For each small draft, finds the large draft that it should stay close to (its anchor), or NONE. Fusing drafts with
/// different anchors would keep the large values of all those anchors alive at once.
std::vector<u32> find_anchors(const std::vector<Draft> &drafts, const Limits &limits) {
  const auto is_large = [&](u32 d) { return drafts[d].size > limits.small_loop; };
  const auto does_much = [&](u32 d) { return is_large(d) && drafts[d].has_work; };
  std::vector<u32> anchors(drafts.size(), NONE);
  for (u32 large = 0; large < drafts.size(); ++large) {
    if (!is_large(large)) continue;
    for (const u32 small : drafts[large].after) {
      if (is_large(small)) continue;
      const ShortList &sources = drafts[small].after;
      // A piece of a large array that has no inputs, such as padding, is written just before that array is needed.
      if (!drafts[large].has_work && sources.empty()) anchors[small] = large;
      // A link between two large steps stays with the first.
      const u32 *source = std::ranges::find_if(sources, does_much);
      if (drafts[large].has_work && source != sources.end()) anchors[small] = *source;
    }
  }
  return anchors;
}

/// A loop's form: everything but its sizes, addresses and arguments. Loops of one form run the same kernel.
Key form_of(const Loop &loop) {
  const bool has_strided_rows = loop.rows && loop.rows->inner > 1;
  Key key{loop.deterministic, loop.rows.has_value(), has_strided_rows};
  for (const Term &term : loop.terms) {
    key.append(term.inputs);
    append_words(key, term.kind, term.op, term.per_row, term.view.rank, term.type);
  }
  for (const Store &store : loop.stores) {
    append_words(key, store.term, store.index, store.view.rank, store.type, store.op);
  }
  return key;
}

/// Steps of different forms can share a launch if they have equal keys here. All small maps have the same key, and so
/// do small matrix products with equal sizes and layouts. Other steps have no key.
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

/// Horizontal fusion: sorts drafts into sets that share a launch. A set is named by its first draft.
class HorizontalFusion {
 public:
  HorizontalFusion(const std::vector<Draft> &drafts, const Limits &limits)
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
      std::vector<u32> &same_form = by_form[form_of(*step.loop())];
      same_form.push_back(d);
      form_[d] = same_form.front();
    }
    for (const auto &[form, same_form] : by_form) {
      if (drafts_[same_form.front()].step.as<Loop>() != nullptr) fuse_same_form(same_form);
    }
    fuse_recurring();
    return std::move(set_of_);
  }

 private:
  /// Loops of one form and one depth become one set. Each loop takes whichever of its two depths more loops of that
  /// form can have. That is the early one for the embedding lookups of all time steps, and the late one for their
  /// gradients and for the updates of parameters.
  void fuse_same_form(const std::vector<u32> &same_form) {
    std::map<u32, u32> loops_at;  // By depth.
    for (const u32 d : same_form) {
      ++loops_at[depths_[d].early];
      if (depths_[d].late != depths_[d].early) ++loops_at[depths_[d].late];
    }
    std::map<std::pair<u32, u32>, u32> sets;  // By depth and anchor.
    for (const u32 d : same_form) {
      const auto [early, late] = depths_[d];
      const u32 depth = loops_at[late] > loops_at[early] ? late : early;
      depths_[d] = {depth, depth};
      set_of_[d] = sets.try_emplace({depth, anchors_[d]}, d).first->second;
    }
  }

  /// Fuses steps of different forms that have the same depth, such as two layers of a recurrent network one time step
  /// apart. Each combination of forms needs a kernel of its own, so only combinations that recur are fused.
  void fuse_recurring() {
    std::map<std::pair<u32, Key>, std::vector<u32>> candidates;  // By depth and geometry.
    for (u32 d = 0; d < drafts_.size(); ++d) {
      if (!drafts_[d].has_work || anchors_[d] != NONE) continue;
      if (std::optional<Key> geometry = geometry_of(drafts_[d].step, limits_))
        candidates[{depths_[d].early, std::move(*geometry)}].push_back(d);
    }
    // Two candidates need the same kernel if they have the same geometry and the same forms.
    std::map<Key, std::vector<std::vector<u32>>> by_kernel;
    for (auto &[place, members] : candidates) {
      std::ranges::stable_sort(members, {}, [&](u32 d) { return form_[d]; });
      Key kernel = place.second;
      for (const u32 d : members) kernel.push_back(form_[d]);
      if (members.size() > 1) by_kernel[kernel].push_back(std::move(members));
    }
    for (const auto &[kernel, times] : by_kernel) {
      if (times.size() < MIN_RECURRENCES) continue;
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
  const std::vector<u32> set_of = limits.small_loop > 0 ? HorizontalFusion(drafts, limits).run() : own_sets(drafts);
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
