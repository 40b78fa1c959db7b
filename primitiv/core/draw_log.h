// Lets an operation that is evaluated again draw the numbers that it drew the first time.
#pragma once

#include <unordered_map>

#include "primitiv/base/recycle.h"
#include "primitiv/core/ops.h"

namespace primitiv::ops {

/// While it lives, this thread's `next_draw` gives the draws that are noted for an operation, and then notes new ones.
class DrawLog {
 public:
  using Draws = detail::RecycledVector<Draw>;
  using ByOperation =
      std::unordered_map<u32, Draws, std::hash<u32>, std::equal_to<>, detail::Recycling<std::pair<const u32, Draws>>>;

  DrawLog(ByOperation &draws, u32 operation);
  DrawLog(const DrawLog &) = delete;
  DrawLog &operator=(const DrawLog &) = delete;
  ~DrawLog();

 private:
  friend Draw next_draw(Device &device);

  ByOperation &draws_;
  u32 operation_, next_ = 0;
  DrawLog *outer_;
};

}  // namespace primitiv::ops
