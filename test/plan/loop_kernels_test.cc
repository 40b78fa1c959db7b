// The forms of generated kernel that only a GPU gets: vectors, lanes with barriers, atomics and shared launches.
#include "primitiv/config.h"

#ifdef PRIMITIV_USE_OPENCL

#include "primitiv/primitiv.h"
#include "test/devices/opencl_support.h"
#include "test/plan/random_program.h"

namespace primitiv::test {
namespace {

namespace F = functions;

class LoopKernels : public WithOpenCL {
 protected:
  /// Compares what `compute` gives on a GPU-like device with Naive's.
  template <typename Compute>
  void expect_agreement(std::uint32_t group_size, Compute compute) {
    const auto run = [&](Device &device) {
      Device::set_default(device);
      device.set_seed(1);
      const std::vector<Tensor> results = compute();
      std::vector<Floats> numbers;
      numbers.reserve(results.size());
      for (const Tensor &x : results) numbers.push_back(x.to_vector());
      return numbers;
    };
    const std::unique_ptr<Device> device = devices::opencl::open(as_gpu(group_size, 16 << 10));
    const std::vector<Floats> expected = run(shared_device("naive")), actual = run(*device);
    for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i], 1e-4)) << "result " << i;
  }

  static Tensor data(const Shape &shape) { return F::input<Tensor>(shape, random_floats(shape.size(), shape.size())); }
};

TEST_F(LoopKernels, VectorsReadAndWriteEveryKindOfView) {
  expect_agreement(256, [] {
    const Tensor x = data(Shape({68, 33}, 16)), shifted = F::slice(data(Shape({70, 33}, 16)), 0, 1, 69);
    const Tensor columns = F::broadcast(data({68}), 1, 33), turned = F::transpose(data({33, 68}));
    const Tensor y = F::dropout(x * columns + shifted - turned * F::flip(x, 0), 0.3f, true);
    return std::vector{F::concat({data(Shape({3, 33}, 16)), y}, 0),
                       F::pick(data({68, 33, 5}), random_ids(16, 1, 5), 2)};
  });
}

TEST_F(LoopKernels, LanesShareRowsOfAnyLengthUnderAnyGroupLimit) {
  for (const std::uint32_t group_size : {256, 64, 1}) {
    expect_agreement(group_size, [group_size] {
      std::vector<Tensor> results;
      for (const std::uint32_t length : {10, 257, 1000}) {
        results.push_back(F::log_softmax(data({length, 3}), 0));
        results.push_back(F::sum(data({5, length, 2}), 1));
      }
      if (group_size == 256) results.push_back(F::max(data({20001, 3}), 0));
      return results;
    });
  }
}

TEST_F(LoopKernels, AtomicAddsCollectCollidingGradientsAndEndOnNan) {
  expect_agreement(256, [] {
    Graph graph;
    const Graph::Scope scope(graph);
    Parameter table({7, 3}, initializers::Constant(0));
    Floats weights = random_floats(std::size_t{7} * 300, 1);
    weights[8] = NAN;
    (F::pick(F::parameter<Node>(table), random_ids(300, 2, 3), 1) * F::input<Node>(Shape({7}, 300), weights))
        .backward();
    return std::vector{table.gradient()};
  });
}

TEST_F(LoopKernels, SmallLoopsShareALaunch) {
  const auto compute = [] {
    std::vector<Tensor> results;
    for (const std::uint32_t size : {2, 300, 256, 1025, 7})
      results.push_back(F::exp(data({size})) * static_cast<float>(size));
    return results;
  };
  expect_agreement(256, compute);
  const std::unique_ptr<Device> device = devices::opencl::open(as_gpu());
  Device::set_default(*device);
  const std::vector<Tensor> pending = compute();
  device->wait();
  EXPECT_EQ(device->statistics().launches, 1U);
}

TEST_F(LoopKernels, RandomProgramsAgreeWithNaive) {
  if (program_count(0) == 0)
    GTEST_SKIP() << "each takes many seconds to compile on a CPU driver; set PRIMITIV_TEST_PROGRAMS";
  const std::unique_ptr<Device> device = devices::opencl::open(as_gpu());
  run_programs(*device, 300001, 0, 5);
}

}  // namespace
}  // namespace primitiv::test

#endif
