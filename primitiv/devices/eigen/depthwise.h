// Depthwise convolutions of channels-last images, and the gradients of their kernels. A task takes a block of channels
// and a tile of outputs. For each packet of channels, it copies the tile's inputs with their padding into a patch that
// stays in the nearest cache, so that the innermost loop has no edges to mind.
#pragma once

#include "primitiv/devices/eigen/loop.h"

namespace primitiv::cpu {

class CompiledDepthwise {
 public:
  /// As `Backend::depthwise_parts`.
  static u32 parts(const plan::Product &product);

  /// `step` must outlive this.
  CompiledDepthwise(const Kernels &kernels, const plan::ProductStep &step);

  WorkspaceSize workspace_size() const;
  void run(const Context &context) const;

 private:
  class Task;

  const Kernels *kernels_;
  const plan::ProductStep *step_;
  CompiledLoop epilogue_;
};

}  // namespace primitiv::cpu
