// What the command line may say when a run continues from its checkpoint.
#pragma once

#include <primitiv/primitiv.h>

// The checkpoint restores the random state and the order of the samples, so another seed could have no effect.
inline void require_same_seed(const primitiv::nn::Batches &restored, unsigned seed) {
  if (restored.seed() == seed) return;
  throw std::runtime_error("the checkpoint is of a run with --seed " + std::to_string(restored.seed().value_or(0)) +
                           ", which cannot change to " + std::to_string(seed));
}
