// Attention with online softmax, in tiles of scores that stay in the first-level cache. Queries lie along a packet.
#pragma once

#include "primitiv/devices/eigen/context.h"
#include "primitiv/plan/plan.h"

namespace primitiv::cpu {

class CompiledAttention {
 public:
  /// `step` must outlive this.
  CompiledAttention(const Kernels &kernels, const plan::AttentionStep &step) : kernels_(&kernels), step_(&step) {}

  /// A thread takes all of the gradient for one head of keys, so a long attention with few heads is better composed.
  /// A packed one is not, since the composed form would compute the scores between its sequences too.
  static bool suits(const plan::Attention &attention);

  WorkspaceSize workspace_size() const;
  void run(const Context &context) const;

 private:
  const Kernels *kernels_;
  const plan::AttentionStep *step_;
};

}  // namespace primitiv::cpu
