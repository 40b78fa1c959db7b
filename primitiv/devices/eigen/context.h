// What the steps of one run of a plan work with.
#pragma once

#include <span>
#include <vector>

#include "primitiv/devices/eigen/kernels.h"
#include "primitiv/devices/thread_pool.h"

namespace primitiv::cpu {

/// The memory that is one thread's own.
struct Workspace {
  float *floats;  ///< A loop's registers, then a product's panels and sums.
  Grid *values;   ///< Where each term of a loop lies.
};

/// How much memory a step needs.
struct WorkspaceSize {
  std::size_t floats = 0, values = 0;  ///< In each workspace.
  std::size_t shared_floats = 0;
};

struct Context {
  ThreadPool &pool;
  std::span<const Workspace> workspaces;  ///< By thread.
  float *shared;
  std::span<float *const> slots;
  const u32 *arguments;
  float *constants;  ///< The arguments as floats.
};

}  // namespace primitiv::cpu
