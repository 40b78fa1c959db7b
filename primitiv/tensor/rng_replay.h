// Lets an operation that is evaluated again draw the numbers that it drew the first time.
#pragma once

#include <utility>

#include "primitiv/base/recycle.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// While it lives, this thread's `next_draw` gives the draws that are noted for an operation, and then notes new ones.
class RngReplay {
 public:
  using Draws = detail::RecycledVector<Draw>;
  using ByOperation = detail::RecycledHashMap<u32, Draws>;

  RngReplay(ByOperation &draws, u32 operation)
      : draws_(draws), operation_(operation), outer_(std::exchange(current_, this)) {}
  RngReplay(const RngReplay &) = delete;
  RngReplay &operator=(const RngReplay &) = delete;
  ~RngReplay() { current_ = outer_; }

 private:
  friend Draw next_draw(Device &device);

  static inline thread_local RngReplay *current_ = nullptr;

  ByOperation &draws_;
  u32 operation_, next_ = 0;
  RngReplay *outer_;
};

}  // namespace primitiv::ops
