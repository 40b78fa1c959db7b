// Data for tests that compare sums for equality.
#pragma once

#include <cmath>

#include "test/support/support.h"

namespace primitiv::test {

/// Whole numbers from -2 to 2 that depend on the seed alone. Sums of their products are exact in any order.
inline Floats random_integers(std::size_t count, std::uint32_t seed) {
  Floats numbers = random_floats(count, seed, -2, 3);
  for (float &x : numbers) x = std::floor(x);
  return numbers;
}

}  // namespace primitiv::test
