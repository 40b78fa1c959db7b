#pragma once

#include "bench/training.h"

namespace bench {

/// Times the forward pass and both gradients of single layers whose operands are already on the device, and prints a
/// line of JSON for each. `list` is "linear", "conv" or "seeded". Throws if a result differs from Naive's.
void run_layers(const std::string &list, const TrainingOptions &options);
/// Likewise for attention. Its result and gradients are checked on one head of at most 1,024 tokens.
void run_attention(const TrainingOptions &options);
/// Times attention with a mask, dropout, a trained bias, a soft cap or a packing, as a percentage of its time without.
void run_attention_options(const TrainingOptions &options);

}  // namespace bench
