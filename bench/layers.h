#pragma once

#include "bench/training.h"

namespace bench {

/// Times the forward pass and both gradients of single layers whose operands are already on the device, and prints a
/// line of JSON for each. `list` is "linear", "conv" or "seeded". Throws if a result differs from Naive's.
void run_layers(const std::string &list, const TrainingOptions &options);

}  // namespace bench
