// The forms of generated kernel that only a GPU gets: vectors, lanes with barriers, atomics and shared launches.
#include "primitiv/config.h"

#ifdef PRIMITIV_USE_OPENCL

#include "primitiv/primitiv.h"
#include "primitiv/tensor/ops/ops.h"
#include "test/devices/gpu_support.h"
#include "test/plan/random_program.h"

namespace primitiv::test {
namespace {

namespace F = functions;

class LoopKernels : public WithDriver {
 protected:
  /// Compares what `compute` gives on a GPU-like device with Naive's, and returns the launches that it took.
  template <typename Compute>
  std::uint64_t expect_agreement(std::uint32_t group_size, Compute compute) {
    const auto run = [&](Device &device) {
      Device::set_default(device);
      device.set_seed(1);
      const std::vector<Tensor> results = compute();
      std::vector<Floats> numbers;
      numbers.reserve(results.size());
      for (const Tensor &x : results) numbers.push_back(x.to_vector());
      return numbers;
    };
    const std::unique_ptr<Device> device = devices::open(as_gpu(group_size, 16 << 10));
    const std::vector<Floats> expected = run(shared_device("naive")), actual = run(*device);
    for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(near(actual[i], expected[i], 1e-4)) << "result " << i;
    return device->statistics().launches;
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

TEST_F(LoopKernels, TranspositionsGoInBlocks) {
  expect_agreement(256, [] {
    const Tensor narrow = F::cast(data({104, 352}), ElementType::BF16);
    return std::vector{F::transpose(data({200, 176})) + data({176, 200}), F::abs(F::transpose(narrow)) * 2,
                       F::permute_dims(data({9, 64, 72}), {1, 0, 2}) + data({64, 9, 72})};
  });
}

// Columns hold whole vectors, halves of them, or neither, or start within one. Some indices are out of bounds.
TEST_F(LoopKernels, GathersAndScattersTakeVectorsThatShareAnIndex) {
  expect_agreement(256, [] {
    using enum plan::Type;
    struct Table {
      plan::Type type;
      std::uint32_t width, first = 0;
    };
    constexpr std::uint32_t COUNT = 520, BOUND = 600;
    Ids ids(COUNT);
    for (std::uint32_t i = 0; i < COUNT; ++i) ids[i] = i * 7 % 641;
    Device &device = Device::get_default();
    const Tensor shared = ops::indices(device, {1, COUNT}, ids);
    std::vector<Tensor> results;
    for (const auto &[type, width, first] : {Table{BF16, 64}, {F16, 68}, {BF16, 66}, {BF16, 64, 4}, {F32, 64}}) {
      const Tensor whole = ops::resident(ops::cast(data({width + 2 * first, BOUND}), type));
      const Tensor table = ops::slice(whole, 0, first, first + width), terms = ops::slice(table, 1, 0, COUNT);
      Ids each(std::size_t{width} * COUNT);
      for (std::uint32_t i = 0; i < each.size(); ++i) each[i] = ids[i / width] + i % width % 3;
      for (const Tensor &index : {shared, ops::indices(device, {width, COUNT}, each)}) {
        results.insert(results.end(), {ops::gather(table, index, 1), ops::sum(ops::gather(table, index, 1), 0),
                                       ops::put(table, terms, index, 1), ops::scatter_add(table, terms, index, 1)});
      }
    }
    return results;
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

TEST_F(LoopKernels, LargeLoopsHoldTheirRowsInRegisters) {
  expect_agreement(64, [] {
    const Tensor narrow = ops::resident(ops::cast(data({200, 1311}), plan::Type::BF16));
    return std::vector{F::log_softmax(data({7, 37501}), 0), F::log_softmax(data({700, 375}), 0),
                       F::log_softmax(data({44, 13, 461}), 1), ops::sub(narrow, ops::sum(narrow, 0))};
  });
}

TEST_F(LoopKernels, ALargeMapOfAnOddSizeHasVectorsAndATail) {
  expect_agreement(256, [] {
    const Tensor x = data({7, 37501});
    return std::vector{F::cast(x, ElementType::BF16), F::dropout(x + data({7}), 0.3f, true)};
  });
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

TEST_F(LoopKernels, AtomicMaximaOrderAllSignsAndNan) {
  expect_agreement(256, [] {
    Floats numbers = random_floats(600, 1);
    for (std::size_t i = 0; i < numbers.size(); i += 2) numbers[i] -= 1;
    numbers[7] = -NAN;
    const Tensor targets = F::input_ids<Tensor>({1, 300}, random_ids(300, 2, 90));
    return std::vector{F::scatter_max(F::input<Tensor>({2, 300}, numbers), targets, 1, 100)};
  });
}

TEST_F(LoopKernels, SmallLoopsShareALaunch) {
  const auto compute = [] {
    std::vector<Tensor> results;
    for (const std::uint32_t size : {2, 300, 256, 1025, 7})
      results.push_back(F::exp(data({size})) * static_cast<float>(size));
    return results;
  };
  EXPECT_EQ(expect_agreement(256, compute), 1U);
}

// Three chains meet at every depth, with other weights, epilogues and maps. The last k is long enough to be cut in
// parts.
TEST_F(LoopKernels, ProductsAndMapsOfSeveralFormsShareLaunches) {
  for (const auto &[m, k] : {std::pair(12U, 24U), {7U, 2100U}}) {
    const auto compute = [m = m, k = k] {
      const Tensor w = data({m, k}), v = data({m * k + 4}), bias = data({m});
      const std::array weights{w, F::reshape(F::slice(v, 0, 4, m * k + 4), {m, k}), data({k, m}).reshape({m, k})};
      std::vector chains(3, data(Shape({k}, 3)));
      // Every step's sums stay near 1, where the functions after them pass on an error.
      const float scale = 1 / std::sqrt(static_cast<float>(k));
      const auto widened = [&](const Tensor &x) { return F::flatten(F::broadcast(x, 1, k / m)); };
      for (int step = 0; step < 4; ++step) {
        chains[0] = F::tanh(widened(scale * F::matmul(weights[0], chains[0]) + bias));
        chains[1] = F::sin(widened(3 * scale * F::matmul(weights[1], chains[1])));
        chains[2] = F::cos(widened(4 * F::sigmoid(scale * F::matmul(weights[2], chains[2]))));
      }
      return chains;
    };
    // For each step the products, their parts, and the maps.
    EXPECT_LE(expect_agreement(64, compute), 4U * (k > 1000 ? 3 : 2));
  }
}

class RandomKernels : public WithDriver {
 protected:
  /// A CPU driver takes long to build these forms, so unless PRIMITIV_TEST_PROGRAMS is set they get few programs.
  static void run(const devices::gpu::Hardware &limits, std::uint32_t first_seed, std::uint32_t count = 0) {
    if (program_count(count) == 0) GTEST_SKIP() << "set PRIMITIV_TEST_PROGRAMS to run it";
    run_programs(*devices::open(limits), first_seed, count, 5);
  }
};

// Its index arithmetic meets the compiler's fault that kernels/dialects/pointers.cl avoids.
TEST_F(RandomKernels, DivideRightInUnrolledLoops) {
  if (!hardware.ptx) GTEST_SKIP() << "it needs NVIDIA's driver";
  EXPECT_TRUE(agrees_with_naive(*devices::open(hardware), 571, 5));
}

TEST_F(RandomKernels, AgreeWithNaiveInTheFormsForGpus) { run(as_gpu(), 300000, 3); }

TEST_F(RandomKernels, AgreeWithNaiveInSmallGroups) { run(as_gpu(64, 16 << 10), 400000, 1); }

TEST_F(RandomKernels, AgreeWithNaiveInGroupsOfOne) { run(as_gpu(1, 16 << 10), 500000); }

TEST_F(RandomKernels, AgreeWithNaiveInTheFormsForCpus) {
  hardware.serial = true;
  hardware.submits_in_thread = false;
  run(hardware, 600000);
}

}  // namespace
}  // namespace primitiv::test

#endif
