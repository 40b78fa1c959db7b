// A step with a depthwise product, compiled.
#pragma once

#include "primitiv/devices/gpu/codegen/statements.h"
#include "primitiv/devices/gpu/queue.h"

namespace primitiv::devices::gpu {

/// As `Backend::depthwise_parts`.
u32 depthwise_parts(const Hardware &hardware, const plan::Product &product);

class DepthwiseLaunch {
 public:
  /// Asks the queue's compiler for the kernel, and throws if that failed.
  DepthwiseLaunch(Queue &queue, const plan::ProductStep &step);

  /// Returns the number of launches.
  u32 enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> arguments) const;

 private:
  // These two mirror the structures in kernels/conv/depthwise_common.cl.
  struct Side {
    u32 input, output;
    plan::i32 origin;
    Divisor runs;
  };
  struct Sizes {
    u32 a_start, b_start, tiles, parts;
    Divisor vectors, blocks;
    Side x, y;
  };

  ScalarArgument a_, b_;
  LoopSource epilogue_;
  Sizes sizes_ = {};
  u32 vector_ = 1, groups_ = 0, group_size_ = 0;
  std::shared_ptr<Kernel> kernel_;
};

}  // namespace primitiv::devices::gpu
