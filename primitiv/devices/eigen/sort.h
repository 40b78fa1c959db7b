// Sorting, with a thread for each row.
#pragma once

#include "primitiv/devices/eigen/context.h"
#include "primitiv/plan/plan.h"

namespace primitiv::cpu {

class CompiledSort {
 public:
  /// `step` must outlive this.
  explicit CompiledSort(const plan::SortStep &step) : step_(&step) {}

  WorkspaceSize workspace_size() const;
  void run(const Context &context) const;

 private:
  const plan::SortStep *step_;
};

}  // namespace primitiv::cpu
