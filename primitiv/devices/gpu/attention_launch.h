// A step of attention or of its gradient, compiled.
#pragma once

#include "primitiv/devices/gpu/attention_source.h"
#include "primitiv/devices/gpu/queue.h"

namespace primitiv::devices::gpu {

/// Whether there are kernels for this attention and for its gradient.
bool has_attention_kernels(const Hardware &hardware, const plan::Attention &attention);

class AttentionLaunch {
 public:
  /// Asks the queue's compiler for the kernels, and passes over those that failed. Throws if they all did.
  AttentionLaunch(Queue &queue, const plan::Step &step);

  /// Returns the number of launches.
  u32 enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> arguments) const;

 private:
  struct Pass {
    AttentionKernel form;
    KeySplit split;
    std::shared_ptr<Kernel> kernel;
  };

  void request(Queue &queue, AttentionKernel::Part part);

  plan::AttentionStep step_;
  plan::Address result_;
  u32 parts_ = 1;
  std::vector<Pass> passes_;
};

}  // namespace primitiv::devices::gpu
