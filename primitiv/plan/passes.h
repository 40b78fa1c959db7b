// The stages of make_plan, in order, and what they hand to each other.
#pragma once

#include "primitiv/plan/plan.h"

namespace primitiv::plan {

using Kind = Instruction::Kind;
using ShortList = detail::SmallVector<u32, 8>;

/// Says that a value has no memory of its own, and is written straight into the larger `value` through `view`. The view
/// is contiguous, unless only that larger value reads the piece.
struct AliasTarget {
  u32 value = NONE;
  View view;
};

/// A program without dead code, in which every piece of an ASSEMBLE, and the base of every SCATTER, aliases the result
/// of that instruction. So an ASSEMBLE does no work, and a SCATTER updates its result in place.
struct Lowered {
  Program program;
  std::vector<AliasTarget> alias_targets;
  std::vector<u32> recorded;  ///< Each value's number in the recorded program; meaningful if it is kept or an input.
};

/// Rewrites the program: merges products that share a weight, splits long reductions, and sets the alias targets.
Lowered lower(Program program, const Limits &limits);

/// The instructions of each kernel, in program order. Every instruction but the inputs and the host data is in one
/// group.
using Groups = std::vector<ShortList>;
Groups fuse(const Lowered &lowered, const Limits &limits);

/// The part of `fuse` that concerns scatters. For each value, it gives the scatter in whose loop the value is computed,
/// or NONE. A scatter is in its own loop.
std::vector<u32> fuse_scatters(const Lowered &lowered, const Limits &limits);

/// A step before it has a place in the order and in memory. Its slots are still the numbers of values. `after` lists
/// the drafts whose results it needs.
struct Draft {
  Step step;
  ShortList after;
  u32 first_instruction = 0;
  u32 size = 0;          ///< The positions of its loop, or the elements of its result.
  bool has_work = true;  ///< False for an ASSEMBLE, whose pieces other steps write.
};
std::vector<Draft> draft_steps(const Lowered &lowered, const Groups &groups);

/// Returns the order in which the drafts run, which is close to the recorded one, and sets their `joins_previous`.
std::vector<u32> schedule(std::vector<Draft> &drafts, const Limits &limits);

/// Gives every stored value an address, reusing memory after its last reader, and builds the dependency graph.
Plan assign_buffers(const Lowered &lowered, std::vector<Draft> drafts, std::span<const u32> order,
                    const Limits &limits);

/// Calls `visit(id)`, with a reference, for each value that an instruction reads.
template <typename AnyInstruction, typename Visit>
void for_each_input(AnyInstruction &instruction, Visit visit) {
  for (auto &operand : instruction.operands) {
    if (operand.is_value()) visit(operand.id);
  }
}

/// Whether an instruction's position i needs only element i of an operand, which could therefore stay in a register.
inline bool reads_by_position(const Program &program, const Instruction &reader, const Operand &operand) {
  const auto index = &operand - reader.operands.begin();
  const bool is_in_loop = reader.kind == Kind::MAP || reader.kind == Kind::REDUCE ||
                          ((reader.kind == Kind::GATHER || reader.kind == Kind::SCATTER) && index == 1);
  return is_in_loop && operand.view.is_identity(program[operand.id].size);
}

inline bool is_elementwise(const Instruction &instruction) {
  return instruction.kind == Kind::MAP || instruction.kind == Kind::RANDOM || instruction.kind == Kind::GATHER;
}

/// The view through which each position of a row kernel reads the result of its own row.
inline View row_broadcast(const Rows &rows) {
  return View().append(rows.inner, 1).append(rows.length, 0).append(rows.outer, rows.inner);
}

}  // namespace primitiv::plan
