// Buffer assignment: gives every stored value its memory.
//
// An allocation holds one value without an alias target, together with all values that alias parts of it. A kept
// allocation gets an output slot, or is written in place over an input that is no longer needed. The others are
// temporaries, which share scratch memory and free it after their last reader.
#include "primitiv/plan/dependency_tracker.h"
#include "primitiv/plan/passes.h"
#include "primitiv/plan/range_allocator.h"

namespace primitiv::plan {
namespace {

/// Calls `read(slot, offset, view)` for every read of a step, and then `write(slot, offset)` for every write. The slot
/// and the offset are references. `view` is null unless the read is a LOAD.
template <typename Read, typename Write>
void for_each_access(Step &step, const Read &read, const Write &write) {
  const auto in_loop = [&](Loop &loop) {
    for (Term &term : loop.terms) {
      if (term.kind == Term::Kind::LOAD) read(term.slot, term.view.offset, &term.view);
      if (term.kind == Term::Kind::GATHER) read(term.slot, term.view.offset, nullptr);
    }
    for (Store &store : loop.stores) write(store.slot, store.view.offset);
  };
  step.visit(
      in_loop,
      [&](ProductStep &product) {
        read(product.a.slot, product.a.offset, nullptr);
        read(product.b.slot, product.b.offset, nullptr);
        if (product.offsets) read(product.offsets->slot, product.offsets->offset, nullptr);
        in_loop(product.epilogue);
      },
      [&](AttentionStep &attention) {
        for (auto &operand : attention.operands) read(operand.array.slot, operand.array.offset, nullptr);
        write(attention.result.slot, attention.result.offset);
      },
      [&](SortStep &sort) {
        read(sort.input.slot, sort.input.offset, nullptr);
        write(sort.result.slot, sort.result.offset);
      });
}

/// Whether a step copies an array onto itself. That happens when the base of a scatter is overwritten in place.
bool is_idle_copy(const Step &step) {
  const auto *loop = step.as<Loop>();
  if (loop == nullptr || loop->terms.size() != 1 || loop->stores.size() != 1) return false;
  const Term &term = loop->terms[0];
  const Store &store = loop->stores[0];
  return term.kind == Term::Kind::LOAD && term.slot == store.slot && term.view == store.view && term.type == store.type;
}

struct Allocation {
  std::optional<Address> address;
  bool kept = false;
  u32 last_launch = NONE;  ///< The last launch that touches it. A launch is named by its first draft.
  /// The draft that may overwrite it in place. That draft must read it whole and in order, and nothing else in its last
  /// launch may touch it.
  u32 final_reader = NONE;
};

class BufferAssignment {
 public:
  BufferAssignment(const Lowered &lowered, std::vector<Draft> drafts, std::span<const u32> order, const Limits &limits)
      : lowered_(lowered),
        program_(lowered.program),
        drafts_(std::move(drafts)),
        order_(order),
        segment_cells_(limits.largest_buffer),
        within_(program_.size()),
        allocations_(program_.size()),
        dependencies_(drafts_.size(), program_.size()) {
    plan_.slots.push_back({Slot::Kind::HOST});
  }

  Plan run() {
    find_allocations();
    find_last_uses();
    add_steps();
    add_results();
    plan_.dependencies = dependencies_.finish();
    return std::move(plan_);
  }

 private:
  void find_allocations() {
    for (auto id = static_cast<u32>(program_.size()); id-- > 0;) {
      const AliasTarget &target = lowered_.alias_targets[id];
      within_[id] = target.value == NONE ? Address{id, 0} : within_[target.value];
      within_[id].offset += target.view.offset;
      allocations_[within_[id].slot].kept |= program_[id].kept;
      if (!program_[id].is_given())
        segment_cells_ = std::min<std::size_t>(segment_cells_, NONE / per_cell(program_[id].type));
      if (program_[id].kind == Kind::HOST) allocations_[id].address = {0, program_[id].argument};
      if (program_[id].kind == Kind::INPUT) {
        allocations_[id].address = {add_slot({Slot::Kind::INPUT, lowered_.recorded[id]}), program_[id].argument};
      }
    }
  }

  /// Also rewrites each access of a value as an access of its allocation.
  void find_last_uses() {
    u32 launch = 0;
    for (const u32 d : order_) {
      if (!drafts_[d].step.joins_previous) launch = d;
      const auto touch = [&](u32 &slot, u32 &offset, const View *loaded = nullptr) {
        offset += within_[slot].offset;
        slot = within_[slot].slot;
        Allocation &allocation = allocations_[slot];
        const bool in_order = loaded != nullptr && loaded->is_identity(program_[slot].size);
        allocation.final_reader = in_order && allocation.last_launch != launch ? d : NONE;
        allocation.last_launch = launch;
      };
      for_each_access(drafts_[d].step, touch, touch);
    }
  }

  /// Memory is freed only between launches, since the steps of one launch run at the same time.
  void add_steps() {
    plan_.steps.reserve(std::ranges::count_if(drafts_, &Draft::has_work));
    std::vector<u32> dying;
    u32 launch = 0;
    bool launch_has_step = false;
    for (const u32 d : order_) {
      Step &step = drafts_[d].step;
      if (!step.joins_previous) {
        launch = d;
        launch_has_step = false;
        for (const u32 allocation : dying) release(allocation);
        dying.clear();
      }
      if (const Loop *loop = step.loop()) allocate_stores(d, *loop);
      ShortList reads, writes;
      const auto bind = [&](u32 &slot, u32 &offset) {
        if (allocations_[slot].last_launch == launch) dying.push_back(slot);
        offset += allocations_[slot].address->offset;
        slot = allocations_[slot].address->slot;
      };
      const auto bind_read = [&](u32 &slot, u32 &offset, const View * /*loaded*/) {
        if (!allocations_[slot].kept) reads.push_back(slot);
        bind(slot, offset);
      };
      const auto bind_write = [&](u32 &slot, u32 &offset) {
        if (!allocations_[slot].address) allocate(slot);
        writes.push_back(slot);
        bind(slot, offset);
      };
      for_each_access(step, bind_read, bind_write);

      const bool runs = drafts_[d].has_work && !is_idle_copy(step);
      dependencies_.add_draft(d, runs ? static_cast<u32>(plan_.steps.size()) : NONE, drafts_[d].after, reads, writes);
      if (!runs) continue;
      step.joins_previous = std::exchange(launch_has_step, true);
      plan_.steps.push_back(std::move(step));
    }
  }

  void add_results() {
    for (u32 id = 0; id < program_.size(); ++id) {
      if (!program_[id].kept || program_[id].is_given()) continue;
      const Address start = *allocations_[within_[id].slot].address;
      plan_.results.push_back({lowered_.recorded[id], {start.slot, start.offset + within_[id].offset}});
    }
  }

  /// Unlike other steps, a loop can write in place.
  void allocate_stores(u32 draft, const Loop &loop) {
    for (const Store &store : loop.stores) {
      if (!allocations_[store.slot].address && !overwrite_input(draft, loop, store)) allocate(store.slot);
    }
  }

  /// Gives a store the memory of an input that the draft is the last to read. Returns whether there was such an input.
  bool overwrite_input(u32 draft, const Loop &loop, const Store &store) {
    Allocation &allocation = allocations_[store.slot];
    const Term &stored = loop.terms[store.term];
    // Each phase may load the input again, so only a store in the last phase can overwrite it.
    const bool is_last = !stored.per_row && stored.phase + 1 == loop.phases.size() && store.index == NONE;
    if (!is_last || !store.view.is_identity(program_[store.slot].size)) return false;
    for (const Term &term : loop.terms) {
      if (term.kind != Term::Kind::LOAD || term.per_row) continue;
      Allocation &input = allocations_[term.slot];
      if (input.final_reader != draft || input.kept || input.address->offset % per_vector(term.type) != 0) continue;
      if (bytes_of(term.type) != bytes_of(store.type)) continue;
      // A kept result outlives the scratch memory, and a temporary must not take a parameter's memory.
      const Slot::Kind suitable = allocation.kept ? Slot::Kind::INPUT : Slot::Kind::SCRATCH;
      if (plan_.slots[input.address->slot].kind != suitable) continue;
      allocation.address = input.address;
      input.final_reader = input.last_launch = NONE;
      dependencies_.overwrite(store.slot, term.slot);
      return true;
    }
    return false;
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
    const std::size_t size = RangeAllocator::aligned(cells_of(id));
    auto segment = std::ranges::find_if(scratch_, [&](const auto &entry) { return entry.second.largest() >= size; });
    if (segment == scratch_.end()) {
      segment = scratch_.emplace(add_slot({Slot::Kind::SCRATCH}), std::max(size, segment_cells_)).first;
    }
    const std::size_t offset = *segment->second.allocate(size);
    std::size_t &used = plan_.slots[segment->first].size;
    used = std::max(used, offset + size);
    dependencies_.take_scratch(id, segment->first, offset, offset + size);
    allocations_[id].address = {segment->first, static_cast<u32>(offset * per_cell(program_[id].type))};
  }

  void release(u32 id) {
    Allocation &allocation = allocations_[id];
    const auto segment = scratch_.find(allocation.address->slot);
    if (segment == scratch_.end() || std::exchange(allocation.last_launch, NONE) == NONE) return;
    segment->second.free(allocation.address->offset / per_cell(program_[id].type),
                         RangeAllocator::aligned(cells_of(id)));
  }

  const Lowered &lowered_;
  const Program &program_;
  std::vector<Draft> drafts_;
  std::span<const u32> order_;
  std::size_t segment_cells_;    ///< The largest scratch slot. Every element within one needs a 32-bit address.
  std::vector<Address> within_;  ///< For each value, its allocation and its offset there.
  std::vector<Allocation> allocations_;
  std::map<u32, RangeAllocator> scratch_;  ///< By slot.
  DependencyTracker dependencies_;
  Plan plan_;
};

}  // namespace

Plan assign_buffers(const Lowered &lowered, std::vector<Draft> drafts, std::span<const u32> order,
                    const Limits &limits) {
  return BufferAssignment(lowered, std::move(drafts), order, limits).run();
}

}  // namespace primitiv::plan
