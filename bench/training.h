#pragma once

#include <functional>

#include "bench/workloads.h"

namespace bench {

struct TrainingOptions {
  std::string device = "auto", precision = "fp32";
  Sizes sizes;
  bool check = true;
  bool vary_length = false;
  bool recompute = false;
  bool read = false;    ///< The loss, after each update.
  double window = 0.3;  ///< In seconds.
};

/// The norm of the difference between what `compute` gives with the device and with Naive as the default, at the same
/// precision, relative to the latter's. Throws unless it is below `most`.
double error_against_naive(const std::string &name, const TrainingOptions &options,
                           const std::function<std::vector<float>()> &compute, double most);

/// Times whole training steps of a workload, and prints a line of JSON. Throws if its results differ from Naive's.
void run_training(const std::string &name, const TrainingOptions &options);
/// Likewise for each token that a Generator makes, which the host reads.
void run_generation(const std::string &name, const TrainingOptions &options);

}  // namespace bench
