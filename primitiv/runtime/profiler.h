// With PRIMITIV_PROFILE=FILE, every launch is timed. At exit FILE holds a trace that Perfetto opens, and a table of
// kernels by time is printed on standard error.
#pragma once

#include "primitiv/runtime/memory_pool.h"

namespace primitiv::plan {

/// Follows one run, from before its plan is looked up. Does nothing unless profiling is on.
class ProfiledRun {
 public:
  ProfiledRun();
  /// Called as the plan starts to run. Returns where the backend should put its timings, or null.
  std::vector<Timing> *start();
  void finish(const Plan &plan, Pool &pool);

 private:
  std::chrono::steady_clock::time_point begun_, started_;
  std::vector<Timing> timings_;
};

}  // namespace primitiv::plan
