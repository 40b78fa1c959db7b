// The small programs that `primitiv check` runs on a device and on the reference.
#pragma once

#include <span>
#include <vector>

#include "primitiv/tensor/device.h"

namespace primitiv::cli {

class CaseContext;

struct CheckCase {
  /// Its values and gradients, from data that is the same on every device.
  std::vector<std::vector<float>> run(Device &device) const;

  const char *name;
  void (*program)(CaseContext &);
  Precision precision = Precision::FP32;
  /// On an element's error, relative to the larger of its size and its array's root mean square.
  double tolerance = 1e-4;
};

std::span<const CheckCase> check_cases();

}  // namespace primitiv::cli
