// The cases of the survey: each public function with its arguments, beside the same computation in PyTorch.
#pragma once

#include "bench/workloads.h"

namespace bench::survey {

/// Which of its three shapes a case takes.
struct Scale {
  enum Kind { SMALL, LARGE, AWKWARD };

  template <typename T>
  T pick(T small, T large, T awkward) const {
    return kind == SMALL ? small : kind == LARGE ? large : awkward;
  }
  /// As `pick`, for a number of samples or rows. A GPU gets eight times as many of all but the small ones.
  u32 count(u32 small, u32 large, u32 awkward) const {
    return pick(small, on_cpu ? large : 8 * large, on_cpu ? awkward : 8 * awkward + 1);
  }

  Kind kind;
  bool on_cpu;
};

/// An array of random data. PyTorch gets the same memory, so its shape is the batch, if any, and the dims in reverse.
struct Argument {
  enum Content { VALUES, POSITIVE_VALUES, MASK, IDS };

  Ids dims;
  u32 batch = 0;             ///< 0 means none.
  Content content = VALUES;  ///< Only values get a gradient.
  u32 bound = 0;             ///< Of ids.
  bool is_channels_last = false;
};
using Arguments = std::vector<Argument>;

/// The arguments on the device, under the names that the peer's expression has for them too.
struct Inputs {
  primitiv::Node x, y, z;
  const Ids &ids;  ///< The argument that holds ids, on the host.
};

struct Case {
  const char *name;  ///< The function's, and after a slash that of a variant.
  Arguments (*arguments)(Scale);
  primitiv::Node (*apply)(const Inputs &);
  const char *peer;  ///< A Python expression.
  bool has_gradient = true;
};

std::vector<Case> cases();

}  // namespace bench::survey
