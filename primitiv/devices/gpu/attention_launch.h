// A step of attention or of its gradient, compiled.
#pragma once

#include <unordered_map>

#include "primitiv/devices/gpu/attention_source.h"
#include "primitiv/devices/gpu/queue.h"

namespace primitiv::devices::gpu {

/// Whether the hardware's limits leave room for kernels of this attention and of its gradient.
bool has_attention_kernels(const Hardware &hardware, const plan::Attention &attention);

/// The kernels that compute an attention or its gradient, in the order of their launches.
struct AttentionPasses {
  struct Pass {
    AttentionKernel form;
    KeySplit split;
    std::shared_ptr<Kernel> kernel;
  };

  /// Asks the queue's compiler for the kernels, and passes over those that failed to build or do not fit.
  AttentionPasses(Queue &queue, const plan::Attention &attention);

  std::vector<Pass> list;
  std::shared_ptr<Kernel> mask_packer;  ///< Runs before the list. It is null unless the mask differs by pair.
  u32 key_parts = 1;
  std::string failure;  ///< If no kernel could be used, the reason for the last one. Otherwise empty.

 private:
  void request(Queue &queue, const plan::Attention &attention, AttentionKernel::Part part);
};

/// Tells whether the device has a fused kernel for an attention. The recorder asks while it can still compose the
/// attention from other instructions instead. Any thread may ask.
class AttentionSupport {
 public:
  explicit AttentionSupport(Queue &queue) : queue_(queue) {}

  /// Whether the kernels of this attention, or of this gradient, build and fit. It builds them to find out.
  bool can_run(const plan::Attention &attention);

 private:
  Queue &queue_;
  std::mutex mutex_;
  std::unordered_map<std::string, bool> answers_;  ///< By the bytes of the sizes.
};

class AttentionLaunch {
 public:
  /// Asks the queue's compiler for the kernels. Throws if none can run.
  AttentionLaunch(Queue &queue, const plan::AttentionStep &step);

  /// Returns the number of launches.
  u32 enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> arguments) const;

 private:
  plan::AttentionStep step_;
  AttentionPasses passes_;
};

}  // namespace primitiv::devices::gpu
