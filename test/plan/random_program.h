// Seeded random programs, with odd shapes, batch broadcasting, tied parameters, in-place calls, repeated backward
// passes, changing sizes and reads at random points.
#pragma once

#include <gtest/gtest.h>

#include "primitiv/core/device.h"

namespace primitiv::test {

/// Runs program `seed` on `device` and on Naive. A failure prints the seed and the program.
::testing::AssertionResult agrees_with_naive(Device &device, std::uint32_t seed);

/// `usual`, unless PRIMITIV_TEST_PROGRAMS asks for another number of programs.
std::uint32_t program_count(std::uint32_t usual);

}  // namespace primitiv::test
