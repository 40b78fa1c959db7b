// A step that sorts, compiled.
#pragma once

#include "primitiv/devices/gpu/queue.h"

namespace primitiv::devices::gpu {

class SortLaunch {
 public:
  /// Asks the queue's compiler for the kernels, and throws if that failed.
  SortLaunch(Queue &queue, const plan::SortStep &step);

  /// Returns the number of launches.
  u32 enqueue(Queue &queue, std::span<const plan::Region> slots, std::span<const u32> arguments) const;

 private:
  plan::Sorting sorting_;
  plan::Address numbers_, result_;
  u32 group_size_;
  std::shared_ptr<Kernel> sort_tiles_, merge_runs_;  ///< The second is null if a tile holds a whole row.
};

}  // namespace primitiv::devices::gpu
