// Gives stored values their memory. An allocation holds a value with no home, and all that is at home in it.
// Kept ones get memory of their own, or that of an input which dies as they are written; the others share scratch.
#include "primitiv/plan/passes.h"
#include "primitiv/plan/ranges.h"

namespace primitiv::plan {
namespace {

/// Calls `visit(slot, offset, view)` with references for every access of a step; `view` is null unless it is a LOAD's.
template <typename Visit>
void for_each_access(Step &step, Visit visit) {
  if (step.product || step.sorting) visit(step.a.slot, step.a.offset, nullptr);
  if (step.product) visit(step.b.slot, step.b.offset, nullptr);
  if (step.attention) {
    for (Address &operand : step.attention->operands) visit(operand.slot, operand.offset, nullptr);
  }
  for (Term &term : step.loop.terms) {
    if (term.kind == Term::Kind::LOAD) visit(term.slot, term.view.offset, &term.view);
    if (term.kind == Term::Kind::GATHER) visit(term.slot, term.view.offset, nullptr);
  }
  for (Store &store : step.loop.stores) visit(store.slot, store.view.offset, nullptr);
}

struct Allocation {
  std::optional<Address> address;
  bool kept = false;
  u32 last_launch = NONE;
  /// The step that alone touches it in its last launch, and only by reading it in order; it may overwrite it.
  u32 final_reader = NONE;
};

class Placing {
 public:
  Placing(const Lowered &lowered, std::vector<Step> steps, const Limits &limits)
      : lowered_(lowered),
        program_(lowered.program),
        segment_cells_(limits.largest_buffer),
        within_(program_.size()),
        allocations_(program_.size()) {
    plan_.steps = std::move(steps);
    plan_.slots.push_back({Slot::Kind::HOST});
  }

  Plan run() {
    find_allocations();
    find_last_uses();
    std::vector<u32> dying;
    u32 launch = 0;
    for (u32 s = 0; s < plan_.steps.size(); ++s) {
      Step &step = plan_.steps[s];
      if (!step.joins_previous) {
        launch = s;
        for (const u32 allocation : dying) release(allocation);
        dying.clear();
      }
      step.a_is_given = step.product && program_[step.a.slot].kind == Kind::INPUT;
      for (const Store &store : step.loop.stores) {
        if (!allocations_[store.slot].address && !overwrite_input(s, store)) allocate(store.slot);
      }
      for_each_access(step, [&](u32 &slot, u32 &offset, const View *) {
        if (allocations_[slot].last_launch == launch) dying.push_back(slot);
        offset += allocations_[slot].address->offset;
        slot = allocations_[slot].address->slot;
      });
    }
    for (u32 id = 0; id < program_.size(); ++id) {
      if (!program_[id].kept || program_[id].is_given()) continue;
      const Address start = *allocations_[within_[id].slot].address;
      plan_.results.push_back({lowered_.recorded[id], {start.slot, start.offset + within_[id].offset}});
    }
    drop_idle_copies();
    return std::move(plan_);
  }

 private:
  void find_allocations() {
    for (auto id = static_cast<u32>(program_.size()); id-- > 0;) {
      const Home &home = lowered_.homes[id];
      within_[id] = home.value == NONE ? Address{id, 0} : within_[home.value];
      within_[id].offset += home.view.offset;
      allocations_[within_[id].slot].kept |= program_[id].kept;
      if (!program_[id].is_given())
        segment_cells_ = std::min<std::size_t>(segment_cells_, NONE / per_cell(program_[id].type));
      if (program_[id].kind == Kind::HOST) allocations_[id].address = {0, program_[id].argument};
      if (program_[id].kind == Kind::INPUT) {
        allocations_[id].address = {add_slot({Slot::Kind::INPUT, lowered_.recorded[id]}), program_[id].argument};
      }
    }
  }

  /// Also turns the accesses of values into accesses of their allocations.
  void find_last_uses() {
    u32 launch = 0;
    for (u32 s = 0; s < plan_.steps.size(); ++s) {
      if (!plan_.steps[s].joins_previous) launch = s;
      for_each_access(plan_.steps[s], [&](u32 &slot, u32 &offset, const View *loaded) {
        offset += within_[slot].offset;
        slot = within_[slot].slot;
        Allocation &allocation = allocations_[slot];
        const bool in_order = loaded != nullptr && loaded->is_identity(program_[slot].size);
        allocation.final_reader = in_order && allocation.last_launch != launch ? s : NONE;
        allocation.last_launch = launch;
      });
    }
  }

  /// Gives the result of a store the memory of an input that step `s` is the last to read, if there is one.
  bool overwrite_input(u32 s, const Store &store) {
    const Loop &loop = plan_.steps[s].loop;
    Allocation &allocation = allocations_[store.slot];
    const Term &stored = loop.terms[store.term];
    // A row's last sweep may overwrite it.
    const bool is_last = !stored.per_row && stored.phase + 1 == loop.phases.size() && store.index == NONE;
    if (!is_last || !store.view.is_identity(program_[store.slot].size)) return false;
    for (const Term &term : loop.terms) {
      if (term.kind != Term::Kind::LOAD || term.per_row) continue;
      Allocation &input = allocations_[term.slot];
      if (input.final_reader != s || input.kept || input.address->offset % per_vector(term.type) != 0) continue;
      if (bytes_of(term.type) != bytes_of(store.type)) continue;
      // A kept result outlives the scratch memory, and a temporary must not take a parameter's.
      if (plan_.slots[input.address->slot].kind != (allocation.kept ? Slot::Kind::INPUT : Slot::Kind::SCRATCH))
        continue;
      allocation.address = input.address;
      input.final_reader = input.last_launch = NONE;
      return true;
    }
    return false;
  }

  /// The base of a scatter may already lie where its result will.
  void drop_idle_copies() {
    auto next = plan_.steps.begin();
    bool starts_launch = false;
    for (Step &step : plan_.steps) {
      const Loop &loop = step.loop;
      const bool is_idle = loop.terms.size() == 1 && loop.stores.size() == 1 &&
                           loop.terms[0].kind == Term::Kind::LOAD && loop.terms[0].slot == loop.stores[0].slot &&
                           loop.terms[0].view == loop.stores[0].view && loop.terms[0].type == loop.stores[0].type;
      starts_launch |= !step.joins_previous;
      if (is_idle) continue;
      step.joins_previous = !std::exchange(starts_launch, false);
      if (&step != &*next) *next = std::move(step);
      ++next;
    }
    plan_.steps.erase(next, plan_.steps.end());
  }

  std::size_t cells_of(u32 id) const { return cells_for(program_[id].type, program_[id].size); }

  u32 add_slot(const Slot &slot) {
    plan_.slots.push_back(slot);
    return static_cast<u32>(plan_.slots.size() - 1);
  }

  void allocate(u32 id) {
    if (allocations_[id].kept) {
      allocations_[id].address = {add_slot({Slot::Kind::OUTPUT, lowered_.recorded[id], cells_of(id)}), 0};
      return;
    }
    const std::size_t size = Ranges::aligned(cells_of(id));
    auto segment = std::ranges::find_if(scratch_, [&](const auto &entry) { return entry.second.largest() >= size; });
    if (segment == scratch_.end()) {
      segment = scratch_.emplace(add_slot({Slot::Kind::SCRATCH}), std::max(size, segment_cells_)).first;
    }
    const std::size_t offset = *segment->second.take(size);
    std::size_t &used = plan_.slots[segment->first].size;
    used = std::max(used, offset + size);
    allocations_[id].address = {segment->first, static_cast<u32>(offset * per_cell(program_[id].type))};
  }

  void release(u32 id) {
    Allocation &allocation = allocations_[id];
    const auto segment = scratch_.find(allocation.address->slot);
    if (segment == scratch_.end() || std::exchange(allocation.last_launch, NONE) == NONE) return;
    segment->second.give(allocation.address->offset / per_cell(program_[id].type), Ranges::aligned(cells_of(id)));
  }

  const Lowered &lowered_;
  const Program &program_;
  std::size_t segment_cells_;    ///< The most in a scratch slot, within which every element needs a 32-bit address.
  std::vector<Address> within_;  ///< For each value, its allocation and its offset there.
  std::vector<Allocation> allocations_;
  std::map<u32, Ranges> scratch_;  ///< By slot.
  Plan plan_;
};

}  // namespace

Plan place(const Lowered &lowered, std::vector<Step> steps, const Limits &limits) {
  return Placing(lowered, std::move(steps), limits).run();
}

}  // namespace primitiv::plan
