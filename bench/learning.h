#pragma once

#include "bench/training.h"

namespace bench {

/// Trains gpt2 on the batches in `folder`/ids.npy, [steps, batch, length + 1], until `steps` updates are made, and
/// prints all losses. It starts from `folder`/model.safetensors, or goes on from the file `run` if that exists, and
/// saves the run there. learning.py does the same in PyTorch.
struct LearningOptions {
  std::string folder, run;
  u32 steps = 300;
  bool deterministic = false;
};
void run_learning(const TrainingOptions &options, const LearningOptions &learning);

}  // namespace bench
