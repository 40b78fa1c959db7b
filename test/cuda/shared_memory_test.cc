// Dynamic shared memory on the mock driver, and attention where that or the compiler refuses its kernels.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_CUDA
#include "primitiv/devices/gpu/attention_launch.h"
#include "test/cuda/mock/mock.h"
#include "test/devices/attention_cases.h"
#include "test/devices/gpu_support.h"

namespace primitiv::test {
namespace {

namespace gpu = devices::gpu;

/// No kernel comes from a cache, so each is built and granted its memory anew.
class MockAttention : public ::testing::Test {
 protected:
  MockAttention() { mock.largest_shared_bytes = mock.replays = 0; }
  ~MockAttention() override { mock.grantable_bytes = grantable_bytes_; }

  /// Whether the device has kernels for the forward pass of `small`, and for its gradient.
  std::pair<bool, bool> fused_passes() const {
    gpu::Queue queue(devices::make_driver(hardware));
    gpu::AttentionSupport support(queue);
    plan::Attention a{};
    a.heads = a.key_heads = a.batch = 1;
    a.queries = a.most_keys = small.queries;
    a.key_width = a.value_width = small.key_width;
    a.drops = true;
    const bool forward = support.can_run(a);
    a.is_gradient = true;
    return {forward, support.can_run(a)};
  }

  void expect_like_naive() const { expect_attention_like_naive(*devices::open(hardware), small, Precision::FP32); }

  const AttentionCase small{32, 32, 20, 20, 1, {.heads = 1, .causal = true, .dropout = 0.25f}};
  CudaMock &mock = cuda_mock();
  gpu::Hardware hardware = devices::find_hardware("cuda");

 private:
  const TemporaryFolder folder_;
  const ScopedVariable cache_{"XDG_CACHE_HOME", folder_.path()};
  const unsigned grantable_bytes_ = mock.grantable_bytes;
};

TEST_F(MockAttention, GetsOver48KiBAloneAndInAGraph) {
  EXPECT_EQ(hardware.local_bytes, 64U << 10);
  hardware.local_bytes *= 2;  // Attention leaves room for two groups.
  const auto device = devices::open(hardware);
  for (int i = 0; i < 3; ++i) expect_attention_like_naive(*device, small, Precision::FP32);
  EXPECT_GT(mock.largest_shared_bytes, 48U << 10);
  EXPECT_GT(mock.replays, 0);
}

TEST_F(MockAttention, IsComposedIfNoKernelBuilds) {
  const ScopedVariable refusal("MOCK_NVRTC_REFUSED_TEXT", "void attend(");
  EXPECT_EQ(fused_passes(), std::pair(false, false));
  expect_like_naive();
}

TEST_F(MockAttention, HasAComposedGradientIfOnlyItsForwardKernelBuilds) {
  const ScopedVariable refusal("MOCK_NVRTC_REFUSED_TEXT", "#define PART 2");
  EXPECT_EQ(fused_passes(), std::pair(true, false));
  expect_like_naive();
}

TEST_F(MockAttention, IsComposedIfNoKernelIsGrantedItsMemory) {
  mock.grantable_bytes = 20 << 10;
  EXPECT_EQ(fused_passes(), std::pair(false, false));
  expect_like_naive();
}

}  // namespace
}  // namespace primitiv::test
#endif
