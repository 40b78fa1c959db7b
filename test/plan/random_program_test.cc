// Random programs must give the results of Naive, on the plan interpreter and on every device.
#include "test/plan/random_program.h"

#include "test/plan/plan_device.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

TEST(RandomPlans, AgreeWithNaive) {
  PlanDevice device;
  run_programs(device, 100000, 120);
}

TEST(RandomPlans, AgreeWithNaiveUnderTheTightestLimits) {
  PlanDevice device({.accesses = 4,
                     .terms = 6,
                     .parallel_rows = 64,
                     .shortest_part = 2,
                     .longest_part = 8,
                     .small_loop = 64,
                     .rematerialized_size = 1});
  run_programs(device, 200000, 80);
}

TEST(RandomPlans, AgreeWithNaiveOnChannelsLastImages) {
  PlanDevice device(PlanDevice::gpu_limits(), 2);
  run_programs(device, 700000, 120);
}

TEST(RandomPlans, AgreeWithNaiveWhenEachStepRunsAsEarlyAsItsEdgesAllow) {
  PlanDevice device(PlanDevice::gpu_limits(), 0, PlanDevice::Order::LATEST_FIRST);
  run_programs(device, 800000, 60);
}

TEST(RandomPlans, AgreeWithNaiveInARandomOrderThatTheEdgesAllow) {
  PlanDevice device({.accesses = 4, .terms = 6, .small_loop = 64}, 2, PlanDevice::Order::RANDOM);
  run_programs(device, 900000, 60);
}

PRIMITIV_TEST_ON_DEVICES(RandomPrograms);

// Even a short program compiles about ten kernels on a GPU device.
TEST_P(RandomPrograms, AgreeWithNaive) {
  const bool compiles = spec() != "eigen" && spec() != "naive";
  run_programs(device(), 0, spec() == "eigen" ? 400 : 3, compiles ? 5 : 24);
}

}  // namespace
}  // namespace primitiv::test
