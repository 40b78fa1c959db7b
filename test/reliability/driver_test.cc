// The OpenCL device on a driver that runs out of memory, refuses work or lacks features.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include <regex.h>
#include <filesystem>
#include <fstream>

#include "primitiv/devices/gpu/codegen/kernel_files.h"
#include "primitiv/devices/opencl/device.h"
#include "primitiv/functions/functions.h"
#include "primitiv/tensor/internals.h"
#include "test/devices/gpu_support.h"
#include "test/reliability/driver_mock.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using devices::open;

class Driver : public WithDriver {
 protected:
  static constexpr std::uint32_t SIZE = 5000;

  static Tensor filled(Device &device, float k) { return device.new_tensor_by_vector({SIZE}, Floats(SIZE, k)); }
  static void flush(Device &device) { detail::TensorInternals::runtime(device)->flush(); }

  DriverMock mock;
};

TEST_F(Driver, ABufferRefusedAtItsFirstUseIsTriedAgainAndThenAnError) {
  const auto device = open(hardware);
  mock.refused_buffers = 1;
  const Tensor x = filled(*device, 1);
  EXPECT_EQ(mock.refused_buffers, 0);

  mock.refused_buffers = 1000;
  EXPECT_ERROR(filled(*device, 2), "20000 bytes");
  const Tensor failed = x + x;
  EXPECT_ERROR(failed.to_vector(), "add: ");
  mock.refused_buffers = 0;
  EXPECT_ERROR(failed.to_vector(), "20000 bytes");
  EXPECT_TRUE(near(x + x, Floats(SIZE, 2), 0));
}

TEST_F(Driver, ARefusedLaunchLosesOnlyItsOwnResults) {
  for (const auto &limits : {hardware, as_gpu()}) {
    const auto device = open(limits);
    const Tensor x = filled(*device, 1), before = x + x;
    device->wait();
    for (const bool waits : {false, true}) {
      mock.refused_launches = 1;
      const Tensor lost = x + before;
      if (waits) {
        EXPECT_ERROR(device->wait(), "out of memory");
      }
      EXPECT_ERROR(lost.to_vector(), "add: the result could not be computed");
      EXPECT_ERROR((lost + x).to_vector(), "out of memory");
      EXPECT_TRUE(near(before, Floats(SIZE, 2), 0));
      EXPECT_TRUE(near(before + before, Floats(SIZE, 4), 0));
      EXPECT_NO_THROW(device->wait());
    }
  }
}

TEST_F(Driver, NothingQueuedOrRecordedBehindARefusedLaunchReadsAsData) {
  const auto device = open(as_gpu());
  const Tensor x = filled(*device, 1), before = x + x;
  // Leaves the kernel built and an idle buffer for the upload, so that nothing below waits for the driver.
  (filled(*device, 7) + x + before).to_vector();
  (x + before).to_vector();

  mock.stalls = true;
  mock.refused_launches = 1;
  const Tensor lost = x + before;
  flush(*device);
  const Tensor uploaded = filled(*device, 3), dependent = lost + x + x, independent = before + x;
  mock.stalls = false;
  EXPECT_TRUE(near(before, Floats(SIZE, 2), 0));
  EXPECT_ERROR(uploaded.to_vector(), "input: the result could not be computed");
  EXPECT_ERROR(dependent.to_vector(), "out of memory");
  EXPECT_TRUE(near(independent, Floats(SIZE, 3), 0));
  EXPECT_ERROR(lost.to_vector(), "out of memory");
}

TEST_F(Driver, AfterAcceptedWorkFailsNothingReadsAsData) {
  for (const auto &limits : {hardware, as_gpu()}) {
    const auto device = open(limits);
    const Tensor x = filled(*device, 1), before = x + x;
    mock.failed_waits = 1;
    const auto train = [&] {
      for (int run = 0; run < 8; ++run) (before + x).to_vector();
    };
    EXPECT_ERROR(train(), "queued work");
    EXPECT_ERROR(before.to_vector(), "queued work");
  }
}

TEST_F(Driver, AKilledKernelNeverReadsAsData) {
  for (const auto &limits : {hardware, as_gpu()}) {
    const auto device = open(limits);
    const Tensor x = filled(*device, 1);
    (x + x).to_vector();
    mock.killed_commands = 1;
    const Tensor killed = x + x;
    for (int i = 0; i < 2; ++i) EXPECT_ERROR(killed.to_vector(), "queued work");
  }
}

TEST_F(Driver, ThePlansKernelsShareOneProgram) {
  const TemporaryFolder folder;
  const ScopedVariable cache("XDG_CACHE_HOME", folder.path());
  const auto device = open(hardware);
  const Tensor x = filled(*device, 0).reshape({50, 100});
  const Tensor y = F::matmul(F::softmax(F::matmul(x, F::transpose(x)), 0), F::exp(x));
  EXPECT_TRUE(near(y, Floats(SIZE, 1)));
  EXPECT_GE(device->statistics().kernels_compiled, 3U);
  EXPECT_LE(mock.programs, hardware.ptx ? 3 : 1);
}

TEST_F(Driver, AKernelThatFailsToBuildNamesItsOperationAndShowsItsLog) {
  const TemporaryFolder folder;
  const ScopedVariable cache("XDG_CACHE_HOME", folder.path());
  const auto device = open(hardware);
  const Tensor x = filled(*device, 1), failed = x + x;
  mock.injected_source = "no_such_type x;\n";
  EXPECT_ERROR(failed.to_vector(), "add: ");
  mock.injected_source.clear();
  EXPECT_ERROR(failed.to_vector(), "no_such_type");
  EXPECT_TRUE(near(x + x, Floats(SIZE, 2), 0));
}

TEST_F(Driver, AnEmptyFirstPlatformHidesNoDevice) {
  mock.has_empty_platform = true;
  EXPECT_EQ(devices::OpenCL::num_devices(0), 0U);
  EXPECT_EQ(devices::find_hardware("opencl").identity, hardware.identity);
}

TEST_F(Driver, IsAskedForOpenCL12WithExactMathematics) {
  const auto device = open(hardware);
  const Tensor x = filled(*device, 1);
  (x + x).to_vector();
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, "-cl-std=CL1.2", mock.last_build_options);
  EXPECT_PRED_FORMAT2(::testing::IsNotSubstring, "math", mock.last_build_options);
}

/// Whether a line of OpenCL C has a constant without its suffix, or a type that a device may lack.
bool needs_other_floats(const std::string &line) {
  regex_t pattern;
  regcomp(&pattern, R"(\b(double|half)[0-9]*\b|\b[0-9]+(\.[0-9]*(e[-+]?[0-9]+)?|e[-+]?[0-9]+)([^0-9a-z]|$))",
          REG_EXTENDED);
  const bool found = regexec(&pattern, line.substr(0, line.find("//")).c_str(), 0, nullptr, 0) == 0;
  regfree(&pattern);
  return found;
}

TEST(KernelFiles, AreEmbeddedWholeAndUseOnlyFloat) {
  ASSERT_TRUE(needs_other_floats("x * 0.5;") && needs_other_floats("double4 x;") && !needs_other_floats("x * 0.5f;"));
  for (const plan::OpInfo &op : plan::OPS) EXPECT_FALSE(needs_other_floats(op.formula)) << op.name;
  for (const auto &entry : std::filesystem::recursive_directory_iterator(PRIMITIV_TEST_KERNELS)) {
    if (entry.is_directory()) continue;
    std::ifstream file(entry.path());
    std::string text;
    for (std::string line; std::getline(file, line); text += line + "\n") {
      // Every device has these two conversions.
      if (line.find("vload_half(") != std::string::npos || line.find("vstore_half_rte(") != std::string::npos) continue;
      EXPECT_FALSE(entry.path().extension() == ".cl" && needs_other_floats(line)) << entry.path() << ": " << line;
    }
    EXPECT_EQ(devices::gpu::kernel_file(entry.path().lexically_relative(PRIMITIV_TEST_KERNELS).generic_string()), text);
  }
}

// Two devices keep separate accounts, so the second meets the driver's own limit.
TEST_F(Driver, FillingTheRealMemoryIsAnErrorThatPasses) {
  if (std::getenv("PRIMITIV_TEST_FILL_MEMORY") == nullptr) GTEST_SKIP() << "set PRIMITIV_TEST_FILL_MEMORY to run it";
  constexpr std::uint32_t FLOATS = 1 << 28;
  std::vector<Tensor> held;
  const auto fill = [&](Device &device, std::size_t buffers) {
    for (; buffers > 0; --buffers) {
      held.push_back(device.random_uniform({FLOATS}, 1, 1));
      EXPECT_EQ(F::slice(held.back(), 0, FLOATS - 1, FLOATS).to_float(), 1);
    }
  };
  auto first = open(hardware), second = open(hardware);
  EXPECT_ERROR(fill(*first, hardware.memory_bytes / FLOATS), "out of memory");
  try {
    fill(*second, 4);
  } catch (const Error &error) {
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, "out of memory", error.what());
  }
  held.clear();
  fill(*first, 2);
  held.clear();
  first.reset();
  fill(*second, 2);
}

}  // namespace
}  // namespace primitiv::test
#endif
