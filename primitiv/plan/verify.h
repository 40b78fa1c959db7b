// The plan verifier. It checks a finished plan against the rules that backends rely on, without running the plan.
#pragma once

#include <stdexcept>

#include "primitiv/plan/footprint.h"

namespace primitiv::plan {

/// Reports a bug in the planner, never a user's mistake.
struct InvalidPlan : std::logic_error {
  explicit InvalidPlan(const std::string &fault) : std::logic_error("the plan is invalid: " + fault) {}
  InvalidPlan(const Plan &plan, u32 step, const std::string &fault);
};

/// Whether `make_plan` verifies every plan. It does if PRIMITIV_VERIFY_PLANS is 1, as it is in all test programs.
bool verifies_plans();

/// Throws InvalidPlan, naming the step and the rule, unless all of this holds for the plan that was made of `program`:
/// - Terms name earlier terms, and each phase of a loop evaluates all that it uses.
/// - Every access lies within its slot, and no step writes to host data or to an input that is kept.
/// - Every kept value has a result, and every byte that a step or a result reads has been written before.
/// - If two steps touch the same byte and one of them writes it, the dependency graph has a path between them.
/// - Steps that may share a launch are of one kind, and have no path between them.
void verify(const Plan &plan, const Program &program, const Limits &limits);

/// The part of `verify` that concerns the order of steps. `footprints` has an entry for each step, and `results` are
/// read after the last step. All of those ranges must be within bounds.
void verify_order(const Plan &plan, std::span<const Footprint> footprints, std::span<const ByteRange> results);

}  // namespace primitiv::plan
