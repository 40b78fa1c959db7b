#pragma once

#include "bench/training.h"

namespace bench {

/// Times a map, a sum of rows, a gather and a scatter on arrays too large for a cache, and prints a line of JSON for
/// each. Throws if a result at a small size differs from Naive's.
void run_memory(const TrainingOptions &options);

}  // namespace bench
