// The CUDA device on the mock driver: finding it, its graphs, and its faults.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_CUDA
#include "primitiv/devices/cuda/nvrtc.h"
#include "primitiv/primitiv.h"
#include "primitiv/tensor/internals.h"
#include "test/cuda/mock/mock.h"
#include "test/devices/gpu_support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using devices::CUDA;
using devices::cuda::Nvrtc;
using u32 = std::uint32_t;

/// With and without a thread for the driver's calls.
class MockCuda : public ::testing::TestWithParam<bool> {
 protected:
  static constexpr u32 SIZE = 5000;

  MockCuda() {
    devices::gpu::Hardware hardware = devices::find_hardware("cuda");
    hardware.submits_in_thread = GetParam();
    device = devices::open(hardware);
    mock.lone_launches = mock.graphs = mock.replays = mock.updated_nodes = 0;
  }

  Tensor filled(float k) const { return device->new_tensor_by_vector({SIZE}, Floats(SIZE, k)); }
  /// Two kernels, which give fifty times 100 for any constant x.
  static Tensor centred(const Tensor &x) {
    const Tensor wide = x.reshape({50, 100});
    return F::transpose(F::sum(F::transpose(wide - F::broadcast(F::mean(wide, 0), 0, 50)) + 1, 0));
  }

  CudaMock &mock = cuda_mock();
  std::unique_ptr<Device> device;
};
INSTANTIATE_TEST_SUITE_P(, MockCuda, ::testing::Bool());

/// The losses and the last weights of a training in which inputs, labels, masks and the rate change at each step.
std::vector<Floats> train(Device &device, bool reads) {
  constexpr u32 INPUTS = 80, BATCH = 60, CLASSES = 8, STEPS = 12;
  Device::set_default(device);
  device.set_seed(3);
  Graph graph;
  const Graph::Scope scope(graph);
  Parameter w({CLASSES, INPUTS}, random_floats(std::size_t{CLASSES} * INPUTS, 1));
  optimizers::MomentumSGD optimizer(0.1f);
  optimizer.add(w);
  Floats losses;
  for (u32 step = 0; step < STEPS; ++step) {
    const Node x = F::input<Node>(Shape({INPUTS}, BATCH), random_floats(std::size_t{INPUTS} * BATCH, step));
    const Node loss = F::batch::mean(F::softmax_cross_entropy(
        F::matmul(F::parameter<Node>(w), F::dropout(x, 0.2f, true)), random_ids(BATCH, step, CLASSES), 0));
    optimizer.set_learning_rate_scaling(1 / static_cast<float>(step + 1));
    optimizer.reset_gradients();
    loss.backward();
    optimizer.update();
    if (reads) losses.push_back(loss.to_float());
    graph.clear();
  }
  return {losses, w.value().to_vector()};
}

TEST_P(MockCuda, AReplayedStepIsNeverStale) {
  for (const bool reads : {false, true}) {
    mock.graphs = mock.replays = 0;
    const std::vector<Floats> expected = train(shared_device("naive"), reads), actual = train(*device, reads);
    for (const int i : {0, 1}) EXPECT_TRUE(near(actual[i], expected[i], 1e-5)) << reads << i;
    EXPECT_GE(mock.replays, 8);
    EXPECT_LE(mock.graphs, 4);
  }
}

TEST_P(MockCuda, OnlyChangedNodesAreUpdated) {
  const Tensor x = filled(2);
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(near(centred(x), Floats(50, 100), 0));
  EXPECT_EQ(mock.graphs, 1);
  EXPECT_EQ(mock.replays, 4);
  EXPECT_EQ(mock.updated_nodes, 0);
}

TEST_P(MockCuda, WithoutMemoryForAGraphKernelsAreLaunchedOneByOne) {
  const Tensor x = filled(2);
  mock.refused_graphs = 2;
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(near(centred(x), Floats(50, 100), 0));
  EXPECT_EQ(mock.replays, 1);
}

TEST_P(MockCuda, UploadsGoRoundThePinnedPiecesWithoutHarm) {
  Tensor total = filled(0);
  for (int step = 1; step <= 30; ++step) {
    total += filled(static_cast<float>(step));
    if (step % 15 == 0) detail::TensorInternals::runtime(*device)->flush();
  }
  EXPECT_TRUE(near(total, Floats(SIZE, 465), 0));
}

TEST_P(MockCuda, ARefusedBufferIsTriedAgainAndThenAnError) {
  mock.refused_buffers = 1;
  const Tensor x = filled(1);
  mock.refused_buffers = 1000;
  EXPECT_ERROR(filled(2), "20000 bytes");
  mock.refused_buffers = 0;
  EXPECT_TRUE(near(x + x, Floats(SIZE, 2), 0));
}

TEST_P(MockCuda, ARefusedLaunchOrReplayLosesOnlyItsOwnResults) {
  const Tensor x = filled(1);
  for (int i = 0; i < 3; ++i) {
    mock.refused_launches = 1;
    const Tensor lost = centred(x);
    for (int again = 0; again < 2; ++again) EXPECT_ERROR(lost.to_vector(), "out of memory");
    EXPECT_TRUE(near(centred(x), Floats(50, 100), 0));
  }
}

TEST_P(MockCuda, AKilledKernelNeverReadsAsData) {
  const Tensor x = filled(1);
  mock.killed_kernels = 1;
  const Tensor killed = x + x;
  EXPECT_ERROR(killed.to_vector(), "queued work");
  EXPECT_ERROR(x.to_vector(), "queued work");
}

TEST(CudaDevices, AreNamedByIdsAndSpecs) {
  ASSERT_EQ(CUDA::num_devices(), 2U);
  CUDA device(1, 7);
  EXPECT_EQ(device.type(), DeviceType::CUDA);
  EXPECT_EQ(device.description(), "CUDA: Mock 1");
  EXPECT_TRUE(near(device.random_uniform({5}, 0, 1), devices::Naive(7).random_uniform({5}, 0, 1).to_vector()));
  EXPECT_EQ(make_device("cuda:1")->description(), "CUDA: Mock 1");
  EXPECT_EQ(make_device("cuda")->description(), "CUDA: Mock 0");
  EXPECT_EQ(make_device("cuda", 3)->description(), "CUDA: Mock 1");

  EXPECT_TRUE(CUDA::check_support(1));
  EXPECT_FALSE(CUDA::check_support(2));
  EXPECT_ERROR(CUDA(2), "must be below 2, got 2");
  for (const char *spec : {"cuda:", "cuda:x", "cuda:0:0", "cuda:-1", "cuda:99999999999"}) {
    EXPECT_ERROR(make_device(spec), "cuda:DEVICE");
  }
}

TEST(CudaDevices, AreWhatAutoTakesUnlessAnotherVendorsGpuIsBetter) {
  const auto best = devices::find_best_gpu(1);
  ASSERT_TRUE(best);
  if (best->vendor != devices::gpu::Hardware::NVIDIA) GTEST_SKIP() << "this machine has a real GPU";
  EXPECT_EQ(best->name, "Mock 1");
}

TEST(CudaDevices, ServeAsBlas) {
  const Floats a{1, 2, 3, 4}, b{5, 6, 7, 8};
  Floats c(4);
  Blas("cuda").sgemm(Layout::ROW_MAJOR, false, false, 2, 2, 2, 1, a.data(), 2, b.data(), 2, 0, c.data(), 2);
  EXPECT_EQ(c, Floats({19, 22, 43, 50}));
}

TEST(CudaCompiler, SaysWhatToInstallAndShowsItsLog) {
  EXPECT_ERROR(Nvrtc(11, 20, "Tesla C2050"), "Tesla C2050 needs the compiler NVRTC");
  EXPECT_ERROR(Nvrtc(11, 20, "Tesla C2050"), "compute capability 2.0; install");
  EXPECT_ERROR(Nvrtc(11, 20, "Tesla C2050"), "pip install nvidia-cuda-nvrtc-cu11");
  EXPECT_ERROR(Nvrtc(13, 20, "Tesla C2050"), "pip install nvidia-cuda-nvrtc-cu12");
  EXPECT_ERROR(Nvrtc(11, 75, "a GPU").compile("#error the log", 0), "the log");
}

TEST(CudaCompiler, IsTheOneThatIsNamedOrAnError) {
  const ScopedVariable mock("PRIMITIV_NVRTC", "libnvrtc.so.11.2");
  EXPECT_EQ(Nvrtc(13, 75, "a GPU").version(), Nvrtc::Version(11, 8));
  EXPECT_ERROR(Nvrtc(10, 75, "a GPU"), "its version is 11, and the driver's only 10");
  EXPECT_ERROR(Nvrtc(11, 61, "a GPU"), "it has dropped compute capability 6.1");
  const ScopedVariable other("PRIMITIV_NVRTC", "libcuda.so.1");
  EXPECT_ERROR(Nvrtc(11, 75, "a GPU"), "got 'libcuda.so.1': it is not NVRTC");
  const ScopedVariable missing("PRIMITIV_NVRTC", "/nowhere/libnvrtc.so");
  EXPECT_ERROR(Nvrtc(11, 75, "a GPU"), "PRIMITIV_NVRTC must name");
}

}  // namespace
}  // namespace primitiv::test
#endif
