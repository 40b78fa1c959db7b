// Writes each group of instructions as a step: terms, stores and phases.
#include "primitiv/plan/passes.h"

namespace primitiv::plan {
namespace {

/// Lists for each phase what it evaluates and stores.
void assign_phases(Loop &loop) {
  u32 last = 0;
  for (Term &term : loop.terms) {
    for (const u32 input : term.inputs) {
      if (input != NONE) term.phase = std::max(term.phase, loop.terms[input].phase);
    }
    term.phase += term.kind == Term::Kind::REDUCE;
    last = std::max(last, term.phase);
  }
  loop.phases.resize(last + 1);
  loop.phases.back().stores.reserve(loop.stores.size());
  for (u32 t = 0; t < loop.terms.size(); ++t) {
    const Term &term = loop.terms[t];
    if (term.kind == Term::Kind::REDUCE) {
      loop.phases[term.phase - 1].reductions.push_back(t);
    } else if (term.per_row) {
      loop.phases[term.phase].row_terms.push_back(t);
    }
  }
  for (u32 s = 0; s < loop.stores.size(); ++s) {
    const Term &term = loop.terms[loop.stores[s].term];
    (term.per_row ? loop.phases[term.phase].row_stores : loop.phases[term.phase].stores).push_back(s);
  }
  for (Phase &phase : loop.phases) {
    detail::RecycledVector<bool> needed(loop.terms.size());
    phase.terms.reserve(loop.terms.size());
    const auto need = [&](u32 t) {
      if (t != NONE && !loop.terms[t].per_row) needed[t] = true;
    };
    for (const u32 t : phase.reductions) need(loop.terms[t].inputs[0]);
    for (const u32 s : phase.stores) {
      need(loop.stores[s].term);
      need(loop.stores[s].index);
    }
    for (auto t = static_cast<u32>(needed.size()); t-- > 0;) {
      if (!needed[t]) continue;
      std::ranges::for_each(loop.terms[t].inputs, need);
      phase.terms.push_back(t);
    }
    std::ranges::reverse(phase.terms);
  }
}

class StepWriter {
 public:
  StepWriter(const Lowered &lowered, const Groups &groups)
      : program_(lowered.program),
        alias_targets_(lowered.alias_targets),
        group_of_(program_.size(), NONE),
        term_of_(program_.size(), NONE),
        stored_(program_.size()) {
    for (u32 group = 0; group < groups.size(); ++group) {
      for (const u32 id : groups[group]) group_of_[id] = group;
    }
    for (u32 id = 0; id < program_.size(); ++id) {
      stored_[id] = program_[id].kept;
      for_each_input(program_[id], [&](u32 input) {
        if (group_of_[input] != group_of_[id]) stored_[input] = true;
      });
    }
  }

  void fill(Draft &draft, const ShortList &members) {
    draft.first_instruction = members.front();
    group_ = group_of_[members.front()];
    origins_.clear();
    for (const u32 id : members) {
      add_to_name(draft.step.name, program_[id].origin);
      for_each_input(program_[id], [&](u32 input) {
        if (group_of_[input] != NONE && group_of_[input] != group_) draft.after.push_back(group_of_[input]);
      });
    }
    // Attention and sorting are never fused, so each is the only member of its group.
    const Instruction &first = program_[members.front()];
    draft.size = first.size;
    if (first.kind == Kind::ATTENTION) {
      draft.step.work = attention_step(members.front());
    } else if (first.kind == Kind::SORT) {
      draft.step.work = sort_step(members.front());
    } else {
      write_loop(start_loop(draft.step, members), members);
      draft.size = loop_->size;
      draft.has_work = !loop_->stores.empty();
    }
  }

 private:
  void add_to_name(std::string &name, std::string_view origin) {
    if (std::ranges::count(origins_, origin) > 0) return;
    if (!origins_.empty()) name += '+';
    name += origins_.emplace_back(origin);
  }

  /// Where a value is stored, for a step that writes consecutive elements.
  Array result_array(u32 id) const {
    const AliasTarget &target = alias_targets_[id];
    const bool is_aliased = target.value != NONE;
    return {is_aliased ? target.value : id, is_aliased ? target.view.offset : 0, program_[id].size, program_[id].type};
  }

  AttentionStep attention_step(u32 id) const {
    AttentionStep step{program_[id].attention, program_[id].argument, {}, result_array(id)};
    step.operands.reserve(Attention::OPERANDS);
    for (const Operand &operand : program_[id].operands) {
      step.operands.push_back({{operand.id, 0, program_[operand.id].size, type_of(operand)}, operand.view.offset});
    }
    return step;
  }

  SortStep sort_step(u32 id) const {
    const Sorting &sorting = program_[id].sorting;
    const Operand &input = program_[id].operands[0];
    return {sorting, {input.id, input.view.offset, sorting.length * sorting.rows, type_of(input)}, result_array(id)};
  }

  /// Makes the step a product if a member is one. Returns the loop that the members go into.
  Loop &start_loop(Step &step, const ShortList &members) const {
    const u32 *found = std::ranges::find(members, Kind::PRODUCT, [&](u32 id) { return program_[id].kind; });
    if (found == members.end()) return std::get<Loop>(step.work);
    const Operand &a = program_[*found].operands[0], &b = program_[*found].operands[1];
    step.work = ProductStep{.product = program_[*found].product,
                            .a = {a.id, a.view.offset},
                            .b = {b.id, b.view.offset},
                            .a_type = type_of(a),
                            .b_type = type_of(b),
                            .a_is_input = program_[a.id].kind == Kind::INPUT,
                            .epilogue = {}};
    auto &product = std::get<ProductStep>(step.work);
    if (program_[*found].operands.size() > 2) {
      const Operand &offsets = program_[*found].operands[2];
      product.offsets = Array{offsets.id, offsets.view.offset, offsets.view.size(), type_of(offsets)};
    }
    return product.epilogue;
  }

  void write_loop(Loop &loop, const ShortList &members) {
    loop_ = &loop;
    terms_.clear();
    stores_.clear();
    for (const u32 id : members) {
      const Instruction &instruction = program_[id];
      if (instruction.kind == Kind::REDUCE || instruction.kind == Kind::SCATTER) {
        loop.rows = instruction.rows;
        loop.size = instruction.rows.inner * instruction.rows.length * instruction.rows.outer;
      } else {
        loop.size = std::max(loop.size, instruction.size);
      }
      loop.deterministic |= instruction.deterministic;
    }
    for (const u32 id : members) {
      if (program_[id].kind == Kind::SCATTER) {
        add_scatter(id);
      } else if (program_[id].kind != Kind::ASSEMBLE) {
        term_of_[id] = add_instruction(program_[id]);
        if (stored_[id]) add_store(id);
      }
    }
    loop.terms = terms_;
    loop.stores = stores_;
    assign_phases(loop);
  }

  Type type_of(const Operand &operand) const { return operand.is_value() ? program_[operand.id].type : Type::F32; }

  /// Equal terms are computed once.
  u32 add_term(const Term &term) {
    const auto same = std::ranges::find(terms_, term);
    if (same != terms_.end()) return static_cast<u32>(same - terms_.begin());
    terms_.push_back(term);
    return static_cast<u32>(terms_.size() - 1);
  }

  u32 add_operand(const Operand &operand, bool per_row) {
    if (operand.source == Operand::Source::CONSTANT) {
      return add_term({.kind = Term::Kind::CONSTANT, .per_row = per_row, .argument = operand.id});
    }
    if (operand.is_value() && group_of_[operand.id] == group_) return term_of_[operand.id];
    return add_term({.kind = operand.is_value() ? Term::Kind::LOAD : Term::Kind::POSITION,
                     .per_row = per_row,
                     .slot = operand.is_value() ? operand.id : 0,
                     .view = operand.view,
                     .type = type_of(operand)});
  }

  u32 add_instruction(const Instruction &instruction) {
    const auto &operands = instruction.operands;
    Term term{.kind = Term::Kind::APPLY, .op = instruction.op, .per_row = instruction.size != loop_->size};
    if (instruction.kind == Kind::RANDOM) {
      term.kind = Term::Kind::RANDOM;
      term.argument = instruction.argument;
    } else if (instruction.kind == Kind::PRODUCT) {
      term.kind = Term::Kind::PRODUCT;
    } else if (instruction.kind == Kind::GATHER) {
      term.kind = Term::Kind::GATHER;
      term.inputs[0] = add_operand(operands[1], term.per_row);
      term.slot = operands[0].id;
      term.view = operands[0].view;
      term.indexing = instruction.indexing;
      term.type = type_of(operands[0]);
    } else if (instruction.kind == Kind::REDUCE) {
      term.kind = Term::Kind::REDUCE;
      term.inputs[0] = add_operand(operands[0], false);
    } else {
      for (u32 i = 0; i < operands.size(); ++i) term.inputs[i] = add_operand(operands[i], term.per_row);
      const bool copies = instruction.op == Op::COPY || instruction.op == Op::STOP_GRADIENT;
      if (copies && terms_[term.inputs[0]].per_row == term.per_row) return term.inputs[0];
    }
    return add_term(term);
  }

  void add_store(u32 id) {
    const AliasTarget &target = alias_targets_[id];
    stores_.push_back(target.value == NONE ? Store{term_of_[id], id, View::dense(program_[id].size)}
                                           : Store{term_of_[id], target.value, target.view});
    stores_.back().type = program_[id].type;
  }

  void add_scatter(u32 id) {
    const Instruction &scatter = program_[id];
    const u32 term = add_operand(scatter.operands[1], false), index = add_operand(scatter.operands[2], false);
    stores_.push_back({term, id, scatter.targets[0], index, scatter.indexing, scatter.type, scatter.op});
    if (scatter.operands.size() > 3) stores_.back().order = add_operand(scatter.operands[3], false);
  }

  const Program &program_;
  const std::vector<AliasTarget> &alias_targets_;
  std::vector<u32> group_of_, term_of_;
  std::vector<bool> stored_;
  Loop *loop_ = nullptr;
  /// These are most of a cached plan's memory, so they are collected here and the step gets copies of exact size.
  std::vector<Term> terms_;
  std::vector<Store> stores_;
  std::vector<std::string_view> origins_;
  u32 group_ = NONE;
};

}  // namespace

std::vector<Draft> draft_steps(const Lowered &lowered, const Groups &groups) {
  StepWriter writer(lowered, groups);
  std::vector<Draft> drafts(groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) writer.fill(drafts[i], groups[i]);
  return drafts;
}

}  // namespace primitiv::plan
