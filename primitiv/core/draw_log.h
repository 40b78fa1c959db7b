// Lets an operation that is evaluated again draw the numbers that it drew the first time.
#pragma once

#include "primitiv/core/ops.h"

namespace primitiv::ops {

/// While it lives, this thread's `next_draw` appends to `draws`, or gives those again.
class DrawLog {
 public:
  enum Mode { NOTE, REPEAT };

  DrawLog(std::vector<Draw> &draws, Mode mode);
  DrawLog(const DrawLog &) = delete;
  DrawLog &operator=(const DrawLog &) = delete;
  ~DrawLog();

 private:
  friend Draw next_draw(Device &device);

  std::vector<Draw> &draws_;
  std::size_t next_;
  DrawLog *outer_;
};

}  // namespace primitiv::ops
