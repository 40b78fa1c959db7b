#pragma once

#include <string>
#include <vector>

namespace bench {

struct GemmOptions {
  std::string device = "auto", precision = "fp32";
  std::vector<std::string> shapes;  ///< "MxNxK", "listed" or "seeded". By default "listed", and on a GPU both.
  std::vector<std::string> transposes{"NN"};
  std::string against;  ///< Another engine, timed on the same products.
  double window = 0.3;  ///< In seconds.
};

/// Times column-major products whose operands are already on the device, and prints a line of JSON for each.
/// Throws if a result is wrong.
void run_gemm(const GemmOptions &options);

}  // namespace bench
