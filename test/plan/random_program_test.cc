#include "test/plan/random_program.h"

#include "test/plan/plan_device.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

void run_programs(Device &device, std::uint32_t first, std::uint32_t count) {
  for (std::uint32_t seed = first; seed < first + program_count(count); ++seed) {
    ASSERT_TRUE(agrees_with_naive(device, seed));
  }
}

TEST(RandomPlans, AgreeWithNaive) {
  PlanDevice device;
  run_programs(device, 100000, 120);
}

TEST(RandomPlans, AgreeWithNaiveUnderTheTightestLimits) {
  PlanDevice device(
      {.accesses = 4, .terms = 6, .parallel_rows = 64, .shortest_part = 2, .longest_part = 8, .small_loop = 64});
  run_programs(device, 200000, 80);
}

PRIMITIV_TEST_ON_DEVICES(RandomPrograms);

// Each program compiles dozens of kernels on a GPU device.
TEST_P(RandomPrograms, AgreeWithNaive) {
  run_programs(device(), 0, spec() == "eigen" ? 400 : spec() == "naive" ? 10 : 1);
}

}  // namespace
}  // namespace primitiv::test
