// Lets an operation that is evaluated again draw the random numbers that it drew the first time.
#pragma once

#include "primitiv/base/recycle.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// While it lives, this thread's `next_draw` gives the draws that are noted for an operation, and then notes new ones.
class RngReplay {
 public:
  using DrawsByOperation = detail::RecycledHashMap<u32, detail::RecycledVector<Draw>>;

  RngReplay(DrawsByOperation &draws, u32 operation)
      : draws_(draws), operation_(operation), setting_(detail::context.rng_replay, this) {}

  /// The draws that are noted for an operation.
  static std::span<const Draw> of(const DrawsByOperation &draws, u32 operation);

 private:
  friend Draw next_draw(Device &device);

  DrawsByOperation &draws_;
  u32 operation_, next_ = 0;
  const detail::ScopedSetting<RngReplay *> setting_;
};

}  // namespace primitiv::ops
