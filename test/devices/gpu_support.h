// What the tests of the GPU back end share.
#pragma once

#include <cstdlib>
#include <optional>

#include "primitiv/devices/gpu_choice.h"
#include "test/support/support.h"

namespace primitiv::test {

/// Sets an environment variable until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char *name, const std::string &value) : name_(name) {
    if (const char *before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable &) = delete;
  ScopedVariable &operator=(const ScopedVariable &) = delete;
  ~ScopedVariable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char *name_;
  std::optional<std::string> before_;
};

/// Finds the device that PRIMITIV_TEST_DRIVER names, or else the one of `opencl`.
class WithDriver : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      const char *spec = std::getenv("PRIMITIV_TEST_DRIVER");
      hardware = devices::find_hardware(spec != nullptr ? spec : "opencl");
    } catch (const Error &error) {
      const char *ci = std::getenv("CI");
      ASSERT_STRNE(ci, "true") << error.what();
      GTEST_SKIP() << error.what();
    }
  }

  /// The same device, treated as a GPU with memory of its own and at most these limits.
  devices::gpu::Hardware as_gpu(std::uint32_t group_size = 256, std::size_t local_bytes = 48 << 10) const {
    devices::gpu::Hardware limited = hardware;
    limited.serial = limited.shares_memory = false;
    limited.submits_in_thread = true;
    limited.group_size = std::min(limited.group_size, group_size);
    limited.local_bytes = std::min(limited.local_bytes, local_bytes);
    return limited;
  }

  devices::gpu::Hardware hardware;
};

}  // namespace primitiv::test
