// Rematerialisation: computes a large elementwise value again where it is read, so that it need not be stored.
#pragma once

#include <span>

#include "primitiv/plan/plan.h"

namespace primitiv::plan {

/// Appends duplicates of some instructions, and makes some readers use those. `order` lists the live instructions in
/// the order of their execution. Returns whether anything has changed. No result changes.
bool rematerialize(Program &program, std::span<const u32> order, const Limits &limits);

}  // namespace primitiv::plan
