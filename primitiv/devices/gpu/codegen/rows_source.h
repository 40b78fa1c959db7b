// Turns a loop with reductions into the body of kernels/loops/rows.cl.
#pragma once

#include "primitiv/devices/gpu/codegen/statements.h"

namespace primitiv::devices::gpu {

/// How work-items share out a loop's rows. A work-item takes `width` positions of a contiguous row, or one of each of
/// `across` others.
struct RowLayout {
  /// A prologue has one store, which only the launch's first group makes. Each group keeps its values in `factors`.
  RowLayout(const plan::Loop &loop, const Target &target, SourceBuilder &builder, bool as_prologue = false);

  u32 width = 1, across = 1, groups;
  bool has_lanes, shuffles, is_prologue;
  /// The LOAD terms that are read once and then held in registers for all sweeps. Empty if the rows are too long.
  std::vector<u32> held;
  std::vector<std::pair<const char *, Number>> macros;
};

std::string rows_text(const plan::Loop &loop, const RowLayout &layout, Statements &statements, const Target &target);

}  // namespace primitiv::devices::gpu
