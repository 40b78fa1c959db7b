// Showing how far a loop has come, how fast it goes and how long it will take.
#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <string>

#include "primitiv/base/api.h"

namespace primitiv::nn {

/// How a ProgressLine is shown.
struct ProgressOptions {
  std::string unit = "step";   ///< What is counted.
  std::FILE *stream = stderr;  ///< Where the line goes. Null shows nothing, as suits all ranks but the first.
  /// The seconds between two lines. By default that is 0.2 on a terminal, and 30 elsewhere.
  double interval = -1;
};

/// A line such as `step 120/500  24%  8.31 step/s  0:45 left  loss 1.93`. On a terminal it is redrawn in place, and
/// erased at the end. In a file or a pipe it is a plain line now and then, with no control characters.
class PRIMITIV_API ProgressLine {
 public:
  /// `total` is 0 if it is not known. `done` is the count at which a resumed run starts, and is no part of the rate.
  explicit ProgressLine(std::uint64_t total, std::uint64_t done = 0, const ProgressOptions &options = {});
  ProgressLine(const ProgressLine &) = delete;
  ProgressLine &operator=(const ProgressLine &) = delete;
  ~ProgressLine();

  /// Call it after each step, with the count so far. `status` gives the end of the line. It is called only when a line
  /// is due, so it may read a loss without making every step wait for the device.
  void update(std::uint64_t done, const std::function<std::string()> &status = {});
  /// Erases the line from a terminal until the next `update`. Call it before you print anything else.
  void clear();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace primitiv::nn
