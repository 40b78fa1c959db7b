// Summarises an array of numbers for a message: its range, and how many are NaN or infinite.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace primitiv::detail {

struct ValueSummary {
  template <typename Number>
  explicit ValueSummary(const std::vector<Number> &numbers) {
    for (const Number number : numbers) {
      nans += std::isnan(number);
      infinities += std::isinf(number);
      if (!std::isfinite(number)) continue;
      least = std::min<double>(least, number);
      greatest = std::max<double>(greatest, number);
    }
  }

  bool has_finite() const { return least <= greatest; }

  std::size_t nans = 0, infinities = 0;
  /// Of the finite numbers.
  double least = std::numeric_limits<double>::infinity(), greatest = -least;
};

}  // namespace primitiv::detail
