// The Eigen device's scalar operations and random stream, for each instruction set, and its thread pool.
#include <atomic>
#include <bit>
#include <cfloat>
#include <cmath>
#include <random>

#include "primitiv/devices/eigen/kernels.h"
#include "primitiv/devices/naive/interpreter.h"
#include "primitiv/devices/thread_pool.h"
#include "primitiv/plan/philox.h"
#include "test/support/support.h"

namespace primitiv::cpu {
namespace {

using plan::Op;
using test::Floats;

const Floats SPECIAL = {NAN,     INFINITY, -INFINITY, 0.0f,    -0.0f,    1.0f,  -1.0f,  2.0f,   0.5f,   -2.5f, 1e-40f,
                        -1e-40f, 1e-45f,   FLT_MIN,   FLT_MAX, -FLT_MAX, 88.7f, 88.73f, -88.0f, -103.f, 100.f, -200.f};

/// The error in units of the last place. Zero or infinite if either number is not finite.
double ulps(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(rounded)) return std::isnan(actual) ? 0 : INFINITY;
  if (!std::isfinite(rounded) || !std::isfinite(actual)) return actual == rounded ? 0 : INFINITY;
  return std::fabs(actual - exact) / std::ldexp(1.0, std::max(std::ilogb(rounded), FLT_MIN_EXP - 1) - 23);
}

Floats apply(const Kernels &kernels, Op op, std::array<Floats, 3> inputs) {
  const std::size_t count = inputs[0].size();
  Floats output(count + MAX_LANES);
  Grid grids[3];
  for (int i = 0; i < 3; ++i) {
    inputs[i].resize(output.size());
    grids[i] = {inputs[i].data(), 1, 0};
  }
  kernels.apply[static_cast<u32>(op)]({output.data(), 1, 0}, grids, count, 1);
  output.resize(count);
  return output;
}

/// All pairs of special values, numbers of everyday sizes, and random bit patterns.
std::array<Floats, 3> sample_inputs() {
  std::array<Floats, 3> inputs;
  for (const float a : SPECIAL) {
    inputs[0].insert(inputs[0].end(), SPECIAL.size(), a);
    inputs[1].insert(inputs[1].end(), SPECIAL.begin(), SPECIAL.end());
    inputs[2].insert(inputs[2].end(), SPECIAL.rbegin(), SPECIAL.rend());
  }
  std::mt19937 random(1);
  for (Floats &input : inputs) {
    for (const float range : {1.0f, 5.0f, 110.0f}) {
      const Floats more = test::random_floats(5000, random(), -range, range);
      input.insert(input.end(), more.begin(), more.end());
    }
    for (int i = 0; i < 5000; ++i) input.push_back(std::bit_cast<float>(static_cast<u32>(random())));
  }
  return inputs;
}

TEST(EigenKernels, OperationsAreWithinAFewUlps) {
  const std::array<Floats, 3> numbers = sample_inputs();
  std::array<Floats, 3> indices = numbers;
  for (float &x : indices[0]) x = devices::naive::apply<float>(Op::TO_INDEX, x, 0, 0);
  for (const Kernels *kernels : available_kernels()) {
    for (u32 number = 0; number < OP_COUNT; ++number) {
      const auto op = static_cast<Op>(number);
      const std::array<Floats, 3> &inputs = op == Op::FROM_INDEX ? indices : numbers;
      const Floats output = apply(*kernels, op, inputs);
      double worst = 0;
      std::size_t where = 0;
      for (std::size_t i = 0; i < output.size(); ++i) {
        double exact = devices::naive::apply<double>(op, inputs[0][i], inputs[1][i], inputs[2][i]);
        if (op == Op::SIGMOID && std::isinf(std::exp(-inputs[0][i]))) exact = 0;  // The formula overflows in float.
        // These are defined as three operations, each of which rounds.
        if (op == Op::TANH_BACKWARD || op == Op::SIGMOID_BACKWARD)
          exact = devices::naive::apply<float>(op, inputs[0][i], inputs[1][i], 0);
        if (const double error = ulps(output[i], exact); error > worst) worst = error, where = i;
      }
      EXPECT_LE(worst, 5) << kernels->name << " " << plan::info(op).name << " of " << inputs[0][where] << ", "
                          << inputs[1][where] << " gave " << output[where];
    }
  }
}

TEST(EigenKernels, PowersStayExactWhereTheExponentMagnifiesErrors) {
  std::array<Floats, 3> inputs{test::random_floats(20000, 1, 0.5f, 2), test::random_floats(20000, 2, -87, 87), {}};
  for (std::size_t i = 0; i < inputs[0].size(); ++i) inputs[1][i] /= std::log(inputs[0][i]);
  for (const Kernels *kernels : available_kernels()) {
    const Floats powers = apply(*kernels, Op::POW, inputs);
    for (std::size_t i = 0; i < powers.size(); ++i) {
      ASSERT_LE(ulps(powers[i], std::pow(double{inputs[0][i]}, inputs[1][i])), 3) << kernels->name << " " << i;
    }
  }
}

TEST(EigenKernels, ResultsDoNotDependOnNeighbours) {
  std::array<Floats, 3> inputs = sample_inputs();
  for (Floats &input : inputs) input.resize(2000);
  std::array<Floats, 3> shuffled = inputs;
  const auto shuffle = [](Floats &values) { std::shuffle(values.begin(), values.end(), std::mt19937(2)); };
  for (Floats &input : shuffled) shuffle(input);
  for (const Kernels *kernels : available_kernels()) {
    for (u32 number = 0; number < OP_COUNT; ++number) {
      Floats expected = apply(*kernels, static_cast<Op>(number), inputs);
      shuffle(expected);
      EXPECT_TRUE(test::near(apply(*kernels, static_cast<Op>(number), shuffled), expected, 0))
          << kernels->name << " " << plan::OPS[number].name;
    }
  }
}

TEST(EigenKernels, DrawsMatchScalarPhilox) {
  const u32 words[] = {0xdeadbeef, 0x12345678, 0xfffffffe, 3};
  for (const Kernels *kernels : available_kernels()) {
    for (const u32 counter : {0U, 5U, 0x3fffff00U}) {
      constexpr u32 COUNT = 101;
      Floats drawn(COUNT + 2 * MAX_LANES);
      kernels->draw(drawn.data(), words, counter, COUNT);
      for (u32 i = 0; i < COUNT; ++i) ASSERT_EQ(drawn[i], plan::uniform_draw(words, 4 * counter + i)) << kernels->name;
    }
  }
}

TEST(EigenThreadPool, RunsEachItemOnceAndNoThreadTwiceAtATime) {
  for (const u32 size : {1, 2, 5, 33}) {
    ThreadPool pool(size);
    std::vector<std::atomic<int>> busy(size);
    for (u32 job = 0; job < 2000; ++job) {
      std::vector<int> visits(job % 97);
      pool.for_each(visits.size(), job % 7 * 1e5, [&](u32 thread, u32 item) {
        visits[item] += ++busy.at(thread);
        --busy[thread];
      });
      ASSERT_EQ(visits, std::vector<int>(visits.size(), 1));
    }
  }
}

TEST(EigenThreadPool, SharesLargeJobsEvenAfterSleeping) {
  ThreadPool pool(3);
  for (int job = 0; job < 3; ++job) {
    std::atomic<u32> arrived = 0;
    pool.for_each(3, 1e9, [&](u32, u32) {
      for (++arrived; arrived < 3;) std::this_thread::yield();
    });
    EXPECT_EQ(arrived, 3U);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST(EigenThreadPool, KeepsTinyJobsOnTheCaller) {
  ThreadPool pool(4);
  const std::thread::id caller = std::this_thread::get_id();
  pool.for_each(1000, 1000, [&](u32, u32) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

}  // namespace
}  // namespace primitiv::cpu
