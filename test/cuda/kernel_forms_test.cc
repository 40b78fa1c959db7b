// NVIDIA's own compiler, where it is installed, builds every form of kernel. Nothing runs.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_CUDA
#include "primitiv/devices/cuda/nvrtc.h"
#include "test/devices/kernel_forms.h"

namespace primitiv::test {
namespace {

using devices::cuda::Nvrtc;

TEST(Nvrtc, CompilesEveryFormOfKernel) {
  constexpr int NEWEST_DRIVER = 20, HOPPER = 90;
  std::optional<Nvrtc> nvrtc;
  try {
    nvrtc.emplace(NEWEST_DRIVER, HOPPER);
  } catch (const Error &) {
  }
  if (!nvrtc || nvrtc->target() != HOPPER) {
    ASSERT_EQ(std::getenv("PRIMITIV_TEST_ALL_FORMS"), nullptr) << "all forms were asked for, but NVRTC is missing";
    GTEST_SKIP() << "NVRTC 12 or later is not installed";
  }
  devices::gpu::Hardware hardware = offline_gpu();
  hardware.dialect = devices::gpu::Dialect::CUDA;
  hardware.vendor = devices::gpu::Hardware::NVIDIA;
  hardware.ptx = true;
  hardware.group_size = 1024;
  hardware.wgmma = nvrtc->has_wgmma();
  hardware.maps_tensors = nvrtc->maps_tensors();
  const auto compile = [&](const std::string &source, std::uint32_t registers) { nvrtc->compile(source, registers); };
  EXPECT_GE(compile_loop_forms(hardware, compile), 6U);
  EXPECT_GE(compile_product_forms(hardware, compile), 21U);
  EXPECT_GE(compile_depthwise_forms(hardware, compile), 10U);
  for (const bool wgmma : {hardware.wgmma, false}) {
    hardware.wgmma = wgmma;
    // A kernel that fails to build is passed over, so each failure is counted here.
    std::atomic<int> failures = 0;
    const auto counting = [&](const std::string &source, std::uint32_t registers) {
      ++failures;
      compile(source, registers);
      --failures;
    };
    EXPECT_GE(compile_attention_forms(hardware, counting), 10U);
    EXPECT_EQ(failures, 0);
  }
}

}  // namespace
}  // namespace primitiv::test
#endif
