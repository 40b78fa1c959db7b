// Checks the slots and the results of a plan, and each step by itself. verify_order.cc checks how steps relate.
#include "primitiv/plan/verify.h"

#include "primitiv/base/environment.h"

namespace primitiv::plan {
namespace {

void require(bool condition, const char *rule) {
  if (!condition) throw InvalidPlan(rule);
}

u32 input_count(const Term &term) {
  if (term.kind == Term::Kind::APPLY) return info(term.op).arity;
  return term.kind == Term::Kind::GATHER || term.kind == Term::Kind::REDUCE ? 1 : 0;
}

/// How many bytes the runtime binds to each slot.
std::vector<std::int64_t> slot_sizes(const Plan &plan, const Program &program) {
  const auto bytes_up_to_end = [](const Instruction &given) {
    return (std::int64_t{given.argument} + given.size) * static_cast<std::int64_t>(bytes_of(given.type));
  };
  require(!plan.slots.empty(), "slot 0 is missing");
  std::vector<std::int64_t> sizes;
  for (const Slot &slot : plan.slots) {
    require((slot.kind == Slot::Kind::HOST) == sizes.empty(), "slot 0 must hold the host data, and no other may");
    const bool is_input = slot.kind == Slot::Kind::INPUT;
    require(!is_input || (slot.value < program.size() && program[slot.value].kind == Instruction::Kind::INPUT),
            "an input slot names no input of the program");
    sizes.push_back(is_input ? bytes_up_to_end(program[slot.value])
                             : static_cast<std::int64_t>(slot.size * sizeof(float)));
  }
  for (const Instruction &instruction : program) {
    if (instruction.kind == Instruction::Kind::HOST) sizes[0] = std::max(sizes[0], bytes_up_to_end(instruction));
  }
  return sizes;
}

bool is_within(const ByteRange &range, std::span<const std::int64_t> slot_bytes) {
  return range.slot < slot_bytes.size() && range.begin >= 0 && range.end <= slot_bytes[range.slot];
}

std::vector<ByteRange> verify_results(const Plan &plan, const Program &program,
                                      std::span<const std::int64_t> slot_bytes) {
  std::vector<bool> lacks_result;
  for (const Instruction &instruction : program) lacks_result.push_back(instruction.kept && !instruction.is_given());
  std::vector<ByteRange> ranges;
  for (const auto &[value, address] : plan.results) {
    require(value < program.size() && lacks_result[value], "a result is repeated, or its value is not kept");
    lacks_result[value] = false;
    const auto element = static_cast<std::int64_t>(bytes_of(program[value].type));
    const std::int64_t begin = address.offset * element;
    ranges.push_back({address.slot, begin, begin + program[value].size * element});
    require(is_within(ranges.back(), slot_bytes), "a result lies outside its slot");
    const Slot::Kind kind = plan.slots[address.slot].kind;
    require(kind == Slot::Kind::OUTPUT || kind == Slot::Kind::INPUT, "a result lies in memory that ends with the run");
  }
  require(std::ranges::count(lacks_result, true) == 0, "a kept value has no result");
  return ranges;
}

class StepVerifier {
 public:
  StepVerifier(const Plan &plan, u32 step) : plan_(plan), step_(step) {}

  /// These checks come first, since a step that fails them has no meaningful footprint.
  void check_structure() const {
    const Step &step = plan_.steps[step_];
    step.visit([&](const Loop &loop) { check_loop(loop, false); },
               [&](const ProductStep &product) { check_product(product); },
               [&](const AttentionStep &attention) { check_attention(attention); },
               [&](const SortStep &sort) { check_sort(sort); });
    if (!step.joins_previous) return;
    require(step_ > 0 && step.loop() != nullptr && step.work.index() == plan_.steps[step_ - 1].work.index(),
            "only a loop may join a loop, and a product a product");
  }

  void check_accesses(const Footprint &footprint, const Program &program, std::span<const std::int64_t> slot_bytes,
                      const Limits &limits) const {
    require(!footprint.writes.empty(), "it writes nothing");
    require(plan_.steps[step_].loop() == nullptr || footprint.reads.size() + footprint.writes.size() <= limits.accesses,
            "it has more loads and stores than the device allows");
    for (const Access &read : footprint.reads) require(is_within(read.bounds, slot_bytes), "it reads outside a slot");
    for (const Access &write : footprint.writes) {
      require(is_within(write.bounds, slot_bytes), "it writes outside a slot");
      const Slot &slot = plan_.slots[write.bounds.slot];
      require(slot.kind != Slot::Kind::HOST, "it writes to the host data");
      require(slot.kind != Slot::Kind::INPUT || !program[slot.value].kept, "it overwrites an input that is kept");
    }
  }

 private:
  void require(bool condition, const char *rule) const {
    if (!condition) throw InvalidPlan(plan_, step_, rule);
  }

  void check_product(const ProductStep &step) const {
    const Product &p = step.product;
    require(!step.epilogue.rows, "an epilogue has rows");
    require(p.is_depthwise() || step.epilogue.size == std::uint64_t{p.m} * p.n * p.batch_count(),
            "the epilogue and the product differ in size");
    require(
        !step.a_is_input || (step.a.slot < plan_.slots.size() && plan_.slots[step.a.slot].kind == Slot::Kind::INPUT),
        "its first operand is marked as an input, but is none");
    check_loop(step.epilogue, true);
  }

  void check_attention(const AttentionStep &step) const {
    require(step.operands.size() == Attention::OPERANDS, "it has the wrong number of operands");
    for (const auto &[array, start] : step.operands) require(start < array.size, "an operand starts past its array");
    const Attention &a = step.sizes;
    require(step.result.size == (a.is_gradient ? a.gradient_layout() : a.forward_layout()).size,
            "its result has the wrong size");
  }

  void check_sort(const SortStep &step) const {
    const Sorting &s = step.sorting;
    require(step.input.size == s.length * s.rows && step.result.size == s.kept * s.rows, "an array has the wrong size");
  }

  void check_loop(const Loop &loop, bool is_epilogue) const {
    require(!loop.phases.empty() && (loop.rows || loop.phases.size() == 1), "it has the wrong number of phases");
    if (const auto &rows = loop.rows) {
      require(std::uint64_t{rows->inner} * rows->length * rows->outer == loop.size, "its rows do not cover it");
      require(rows->parts > 0 && std::uint64_t{rows->parts - 1} * rows->part_length() < rows->length,
              "a part of its rows is empty");
    }
    for (u32 t = 0; t < loop.terms.size(); ++t) check_term(loop, t, is_epilogue);
    for (const Store &store : loop.stores) {
      require(store.term < loop.terms.size() && (store.index == NONE || store.index < loop.terms.size()),
              "a store names a term that does not exist");
      require(store.index == NONE || loop.stores.size() == 1, "a scatter has another store");
      require(store.order == NONE || (store.order < loop.terms.size() && store.index != NONE),
              "an order is no term of a scatter");
      check_view(loop, store.view, loop.terms[store.term].per_row);
      require(store.op == Op::COPY || !is_narrow(store.type), "it adds to narrow elements");
    }
    check_phases(loop);
  }

  void check_term(const Loop &loop, u32 t, bool is_epilogue) const {
    const Term &term = loop.terms[t];
    require(term.kind != Term::Kind::PRODUCT || is_epilogue, "a term names a product, and the step has none");
    require(!term.per_row || loop.rows.has_value(), "a term is per row, and the loop has no rows");
    require(term.kind != Term::Kind::REDUCE || term.per_row, "a reduction is not per row");
    for (u32 i = 0; i < std::size(term.inputs); ++i) {
      require(i < input_count(term) ? term.inputs[i] < t : term.inputs[i] == NONE,
              "a term must name just its inputs, and those must be earlier terms");
      if (term.inputs[i] == NONE || !term.per_row || term.kind == Term::Kind::REDUCE) continue;
      require(loop.terms[term.inputs[i]].per_row, "a per-row term names one that varies within the row");
    }
    if (term.kind == Term::Kind::LOAD || term.kind == Term::Kind::GATHER || term.kind == Term::Kind::POSITION) {
      check_view(loop, term.view, term.per_row);
    }
  }

  void check_view(const Loop &loop, const View &view, bool per_row) const {
    require(view.rank <= View::MAX_RANK && view.size() == (per_row ? loop.rows->count() : loop.size),
            "a view and its loop differ in size");
  }

  /// Walks through the phases as a kernel does. A per-row term stays available, and any other lasts for one phase.
  void check_phases(const Loop &loop) const {
    std::vector<bool> is_available(loop.terms.size());
    std::vector<u32> times_stored(loop.stores.size());
    const auto use = [&](u32 t) { require(t == NONE || is_available[t], "a phase uses a term that it lacks"); };
    const auto run = [&](std::span<const u32> terms, std::span<const u32> stores) {
      for (const u32 t : terms) {
        require(t < loop.terms.size(), "a phase names a term that does not exist");
        std::ranges::for_each(loop.terms[t].inputs, use);
        is_available[t] = true;
      }
      for (const u32 s : stores) {
        require(s < loop.stores.size(), "a phase names a store that does not exist");
        use(loop.stores[s].term);
        use(loop.stores[s].index);
        ++times_stored[s];
      }
    };
    for (const Phase &phase : loop.phases) {
      run(phase.row_terms, phase.row_stores);
      run(phase.terms, phase.stores);
      run(phase.reductions, {});
      for (const u32 t : phase.terms) is_available[t] = false;
    }
    require(std::ranges::all_of(times_stored, [](u32 times) { return times == 1; }),
            "each store must be in exactly one phase");
  }

  const Plan &plan_;
  u32 step_;
};

}  // namespace

InvalidPlan::InvalidPlan(const Plan &plan, u32 step, const std::string &fault)
    : InvalidPlan(fmt::format("step {} ({}): {}", step, title(plan.steps[step]), fault)) {}

bool verifies_plans() {
  static const bool is_on = detail::environment_switch("PRIMITIV_VERIFY_PLANS", false);
  return is_on;
}

void verify(const Plan &plan, const Program &program, const Limits &limits) {
  const std::vector<std::int64_t> slot_bytes = slot_sizes(plan, program);
  std::vector<Footprint> footprints;
  for (u32 step = 0; step < plan.steps.size(); ++step) {
    const StepVerifier verifier(plan, step);
    verifier.check_structure();
    verifier.check_accesses(footprints.emplace_back(footprint_of(plan.steps[step])), program, slot_bytes, limits);
  }
  verify_order(plan, footprints, verify_results(plan, program, slot_bytes));
}

}  // namespace primitiv::plan
