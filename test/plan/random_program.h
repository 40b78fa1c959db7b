// Seeded random training programs, with odd shapes, batch broadcasting, tied parameters, in-place calls, repeated
// backward passes, changing sizes and reads at random points.
//
// PRIMITIV_TEST_PROGRAMS     how many programs each test runs
// PRIMITIV_TEST_FIRST_SEED   the seed of the first, to share them among processes or to repeat one
// PRIMITIV_TEST_CALLS        the most calls in a graph, instead of 24. Below 8 a program also keeps to one graph, which
//                            suits a device that compiles its kernels
#pragma once

#include <gtest/gtest.h>

#include "primitiv/tensor/device.h"

namespace primitiv::test {

/// Runs program `seed` on `device` and on Naive. A failure prints the seed and the program.
::testing::AssertionResult agrees_with_naive(Device &device, std::uint32_t seed, std::uint32_t most_calls = 24);

/// Does so for `count` seeds from `first` on, unless the environment asks for others.
void run_programs(Device &device, std::uint32_t first, std::uint32_t count, std::uint32_t most_calls = 24);

/// `usual`, unless PRIMITIV_TEST_PROGRAMS asks for another number of programs.
std::uint32_t program_count(std::uint32_t usual);

}  // namespace primitiv::test
