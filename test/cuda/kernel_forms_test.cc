// NVIDIA's own compiler, where it is installed, builds every form of kernel. Nothing runs.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_CUDA
#include <iostream>

#include "primitiv/devices/cuda/hardware.h"
#include "test/devices/kernel_forms.h"

namespace primitiv::test {
namespace {

using devices::cuda::Nvrtc;

/// The parameter is a compute capability. PRIMITIV_TEST_NVRTC_VERSION, such as 12.0, insists on that release.
class NvrtcKernels : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    constexpr int NEWEST_DRIVER = 20, HOPPER = 90;
    const char *wanted = std::getenv("PRIMITIV_TEST_NVRTC_VERSION");
    if (wanted == nullptr && GetParam() != HOPPER) GTEST_SKIP() << "left to ./run check-all gpu-compilers";
    try {
      nvrtc.emplace(NEWEST_DRIVER, GetParam(), "an offline GPU");
    } catch (const Error &error) {
      ASSERT_EQ(wanted, nullptr) << error.what();
      GTEST_SKIP() << error.what();
    }
    const auto [major, minor] = nvrtc->version();
    if (wanted != nullptr) {
      ASSERT_EQ(fmt::format("{}.{}", major, minor), wanted) << "another release of NVRTC was loaded";
    }
    std::cout << nvrtc->description() << '\n';
    hardware.group_size = 1024;
    hardware.local_bytes = (GetParam() >= HOPPER ? 227 : GetParam() >= 80 ? 163 : 64) << 10;
    devices::cuda::set_instructions(hardware, *nvrtc);
  }

  std::optional<Nvrtc> nvrtc;
  devices::gpu::Hardware hardware = offline_gpu();
  // The back end passes over a kernel that fails to build, so each failure is reported here.
  const Compile compile = [this](const std::string &source, std::uint32_t registers) {
    try {
      nvrtc->compile(source, registers);
    } catch (const Error &error) {
      ADD_FAILURE() << error.what();
      throw;
    }
  };
};
// Turing has no tensor cores that are used here, and Ampere lacks Hopper's instructions.
INSTANTIATE_TEST_SUITE_P(, NvrtcKernels, ::testing::Values(75, 80, 90), ::testing::PrintToStringParamName());

TEST_P(NvrtcKernels, Loops) { EXPECT_GE(compile_loop_forms(hardware, compile), 6U); }

TEST_P(NvrtcKernels, Products) { EXPECT_GE(compile_product_forms(hardware, compile), hardware.ptx ? 21U : 14U); }

TEST_P(NvrtcKernels, Depthwise) { EXPECT_GE(compile_depthwise_forms(hardware, compile), 10U); }

// Without tensor cores, FP32 and TF32 share their three kernels.
TEST_P(NvrtcKernels, Attention) { EXPECT_GE(compile_attention_forms(hardware, compile), hardware.ptx ? 10U : 7U); }

}  // namespace
}  // namespace primitiv::test
#endif
