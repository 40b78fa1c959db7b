// The GPU back end's attention kernels.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include "primitiv/devices/gpu/attention_launch.h"
#include "test/devices/attention_cases.h"
#include "test/devices/gpu_support.h"

namespace primitiv::devices::gpu {
namespace {

using GpuAttention = test::WithDriver;

TEST_F(GpuAttention, AgreesWithNaive) {
  const auto device = open(as_gpu());
  std::vector<test::AttentionCase> cases = test::attention_cases();
  // A CPU driver takes seconds to build each kernel.
  const bool takes_all = !hardware.serial || std::getenv("PRIMITIV_TEST_ALL_FORMS") != nullptr;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (takes_all || i <= 1) test::expect_attention_like_naive(*device, cases[i], Precision::FP32);
    if (takes_all || i == 2) test::expect_attention_like_naive(*device, cases[i], Precision::BF16);
    if (!hardware.ptx) continue;
    for (const Precision precision : {Precision::TF32, Precision::TF32X3})
      test::expect_attention_like_naive(*device, cases[i], precision);
  }
}

TEST_F(GpuAttention, HasKernelsWhereTheirTilesFit) {
  plan::Attention a{};
  a.queries = a.most_keys = 100;
  a.key_width = a.value_width = 64;
  EXPECT_EQ(has_attention_kernels(hardware, a), !hardware.serial);
  Hardware small = as_gpu(64, 32 << 10);
  small.wgmma = false;
  EXPECT_TRUE(has_attention_kernels(small, a));
  const std::vector<AttentionKernel> forms = attention_kernels(as_gpu(), a, AttentionKernel::Part::FORWARD);
  EXPECT_EQ(forms.back().items(), 64U);
  EXPECT_GT(forms.front().items(), 64U);
  a.key_width = 256;
  EXPECT_FALSE(has_attention_kernels(small, a));
  small.wgmma = true;
  EXPECT_TRUE(has_attention_kernels(small, a));
}

}  // namespace
}  // namespace primitiv::devices::gpu
#endif
