// The Eigen device against Naive, at sizes that straddle its packets, tiles, panels and slabs.
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <functional>

#include "primitiv/devices/eigen/backend.h"
#include "primitiv/devices/eigen/device.h"
#include "primitiv/runtime/runtime.h"
#include "primitiv/tensor/ops/conv/convolution.h"
#include "test/support/support.h"

namespace primitiv {
namespace {

using ops::Op;
using ops::u32;
using test::Floats;
using Tensors = std::vector<Tensor>;

class DeviceWith : public Device {
 public:
  DeviceWith(const cpu::Kernels &kernels, u32 threads)
      : Device(plan::make_runtime(cpu::make_backend(kernels, std::make_shared<std::atomic<u32>>(threads)))) {}
  DeviceType type() const override { return DeviceType::EIGEN; }
};

/// Every instruction set must agree with Naive, and give the same bits with one thread and with three.
void expect_like_naive(const std::function<Tensors(Device &)> &compute, double tolerance = 1e-5) {
  const auto run = [&](Device &device) {
    device.set_seed(7);
    std::vector<Floats> results;
    for (const Tensor &result : compute(device)) results.push_back(result.to_vector());
    return results;
  };
  const std::vector<Floats> expected = run(test::shared_device("naive"));
  for (const cpu::Kernels *kernels : cpu::available_kernels()) {
    DeviceWith single(*kernels, 1), threaded(*kernels, 3);
    const std::vector<Floats> alone = run(single), together = run(threaded);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      ASSERT_TRUE(test::near(alone[i], expected[i], tolerance)) << kernels->name << ", result " << i;
      ASSERT_EQ(std::memcmp(alone[i].data(), together[i].data(), alone[i].size() * sizeof(float)), 0)
          << kernels->name << ", result " << i;
    }
  }
}

Tensor noise(Device &device, const Shape &shape, u32 seed = 1) {
  return device.new_tensor_by_vector(shape, test::random_floats(shape.size(), seed));
}

/// Sums of these are exact in any order, so they are compared with no tolerance.
Tensor small_integers(Device &device, const Shape &shape, u32 seed = 1) {
  Floats values = test::random_floats(shape.size(), seed, -2, 3);
  for (float &value : values) value = std::floor(value);
  return device.new_tensor_by_vector(shape, values);
}

const std::vector<Shape> SHAPES = {{1, 1, 1},     {3, 2, 5},   {1, 10, 203},  {1, 2, 3001}, {1, 33, 70},
                                   {1, 2049, 5},  {3, 700, 2}, {2, 3, 1500},  {7, 5, 100},  {8, 33, 3},
                                   {10, 900, 1},  {17, 4, 31}, {64, 64, 9},   {301, 67, 2}, {2100, 3, 4},
                                   {4099, 40, 1}, {1, 70001},  {2, 66000, 1}, {9, 66001}};

TEST(Eigen, MapsThroughEveryKindOfView) {
  for (const Shape &shape : SHAPES) {
    SCOPED_TRACE(shape.to_string());
    expect_like_naive([&](Device &device) {
      const Tensor x = noise(device, shape);
      Tensors results{ops::add(x, ops::uniform(device, shape))};
      for (u32 axis = 0; axis < 3; ++axis) {
        const Tensor thin = noise(device, ops::resized(shape, axis, 1), 2);
        const Tensor part = ops::slice(x, axis, shape[axis] / 3, shape[axis]);
        results.push_back(ops::mul(ops::add(x, ops::map(Op::EXP, thin)), ops::flip(x, axis)));
        results.push_back(ops::add(ops::swap_axes(x, axis, (axis + 1) % 3), 1.0f));
        results.push_back(ops::concat(Tensors{ops::mul(part, 2.0f), thin, x}, axis));
        results.push_back(ops::add(x, ops::map(Op::FROM_INDEX, ops::positions(device, shape, axis))));
      }
      return results;
    });
  }
}

TEST(Eigen, MapsLinesThatAreUnevenlySpaced) {
  for (const u32 width : {16U, 37U, 200U}) {
    expect_like_naive([&](Device &device) {
      const Shape shape{width, 3, 2, 50};
      const Tensor x = ops::slice(noise(device, {width, 4, 2, 50}), 1, 1, 4), thin = noise(device, {1, 3, 1, 50}, 2);
      const Tensor places = ops::map(Op::FROM_INDEX, ops::positions(device, shape, 1));
      return Tensors{ops::concat(Tensors{ops::mul(x, thin), ops::expand(thin, shape), places}, 1)};
    });
  }
}

TEST(Eigen, ReducesAlongEachAxis) {
  for (const Shape &shape : SHAPES) {
    SCOPED_TRACE(shape.to_string());
    expect_like_naive(
        [&](Device &device) {
          const Tensor x = small_integers(device, shape), y = noise(device, shape);
          Tensors results{ops::reduce(Op::ADD, x, 0, 2), ops::sum(ops::swap_axes(x, 0, 2), 1)};
          for (u32 axis = 0; axis < 3; ++axis) {
            const Tensor scaled = ops::mul(y, ops::uniform(device, shape));
            const Tensor highest = ops::reduce(Op::MAX, scaled, axis);
            results.push_back(ops::map(Op::FROM_INDEX, ops::first_index_of(scaled, highest, axis)));
            results.push_back(ops::sum(x, axis));
            results.push_back(ops::reduce(Op::MIN, ops::flip(y, 0), axis));
            results.push_back(ops::sum(ops::expand(ops::slice(x, axis, 0, 1), shape), axis));
          }
          return results;
        },
        0);
  }
}

TEST(Eigen, RunsRowKernelsOfSeveralPhases) {
  for (const Shape &shape : SHAPES) {
    SCOPED_TRACE(shape.to_string());
    expect_like_naive([&](Device &device) {
      Tensors results;
      for (u32 axis = 0; axis < 3; ++axis) {
        const Tensor x = ops::add(noise(device, shape), noise(device, {shape[0]}, 2));
        const Tensor shifted = ops::sub(x, ops::reduce(Op::MAX, x, axis));
        const Tensor log_sum = ops::map(Op::LOG, ops::sum(ops::map(Op::EXP, shifted), axis));
        results.push_back(ops::sub(shifted, log_sum));
        results.push_back(log_sum);
      }
      return results;
    });
  }
}

TEST(Eigen, KeepsNanInItsOwnRow) {
  for (const Shape &shape : {Shape({1, 37, 5}), Shape({13, 3, 4}), Shape({1, 3, 50})}) {
    expect_like_naive([&](Device &device) {
      Floats values = test::random_floats(shape.size(), 1);
      values[37] = values.back() = NAN;
      const Tensor x = device.new_tensor_by_vector(shape, values);
      return Tensors{ops::reduce(Op::MAX, x, 1), ops::reduce(Op::MIN, x, 1), ops::sum(x, 1),
                     ops::matmul(x, noise(device, {shape[1], 7}))};
    });
  }
}

TEST(Eigen, GathersAndScattersWithRepeatedAndBadIndices) {
  for (const Shape &shape :
       {Shape({5, 3, 2}), Shape({7, 300, 2}), Shape({70, 41, 3}), Shape({128, 9}), Shape({1100, 12})}) {
    for (u32 axis = 0; axis < 3; ++axis) {
      SCOPED_TRACE(shape.to_string() + " along " + std::to_string(axis));
      expect_like_naive(
          [&](Device &device) {
            const Tensor table = small_integers(device, shape);
            Tensors results;
            for (const Shape &ids : {ops::resized({}, axis, 37), ops::resized(shape, axis, 2)}) {
              const Tensor index = ops::indices(device, ids, test::random_ids(ids.size(), 3, shape[axis] + 1));
              const Tensor added = small_integers(device, ops::resized(shape, axis, ids[axis]), 2);
              results.push_back(ops::gather(table, index, axis));
              results.push_back(ops::scatter_add(table, added, index, axis));
            }
            return results;
          },
          0);
    }
  }
}

TEST(Eigen, MultipliesWithAnyTransposesAndUpdatesInPlace) {
  const u32 sizes[][4] = {{1, 1, 1, 1},     {3, 2, 5, 4},      {10, 200, 33, 1},  {65, 7, 289, 2},
                          {131, 25, 70, 3}, {260, 20, 130, 1}, {40, 271, 300, 1}, {1601, 9, 300, 1},
                          {25, 8, 5000, 2}, {150, 1, 2400, 1}, {1, 50, 600, 1},   {129, 31, 2310, 1}};
  for (const auto &size : sizes) {
    const u32 m = size[0], n = size[1], k = size[2], batch = size[3];
    SCOPED_TRACE(Shape({m, n, k}, batch).to_string());
    expect_like_naive(
        [&](Device &device) {
          const auto operand = [&](u32 rows, u32 columns, bool transposed, u32 seed) {
            if (transposed) return ops::swap_axes(small_integers(device, Shape({columns, rows}, batch), seed), 0, 1);
            return ops::slice(small_integers(device, Shape({rows + 1, columns}, batch), seed), 0, 1, rows + 1);
          };
          Tensors results;
          for (u32 form = 0; form < 4; ++form) {
            const Tensor product = ops::matmul(operand(m, k, form % 2 != 0, 1), operand(k, n, form / 2 != 0, 2));
            const Tensor old = ops::resident(small_integers(device, Shape({m, n}, batch), 3));
            results.push_back(ops::matmul(operand(m, k, form % 2 != 0, 5), operand(k, n, form / 2 != 0, 6)));
            results.push_back(ops::sub(old, ops::add(product, small_integers(device, {m}, 4))));
          }
          return results;
        },
        0);
  }
}

TEST(Eigen, RoundsProductsAlikeOnAnyNumberOfThreads) {
  expect_like_naive(
      [&](Device &device) {
        const plan::Window window{16, 16, 3, 1, 1, -1};
        const Tensor x = noise(device, Shape({16, 16, 5}, 12)), gy = noise(device, Shape({16, 16, 7}, 12), 2);
        return Tensors{ops::matmul(noise(device, {272, 512}), noise(device, {512, 70}, 2)),
                       ops::matmul(noise(device, {300, 200}), noise(device, {200, 20}, 2)),
                       ops::matmul(noise(device, {20, 4000}), noise(device, {4000, 30}, 2)),
                       ops::Convolution{2, {window, window}, 1}.forward(x, noise(device, {3, 3, 5, 7}, 3)),
                       ops::Convolution{2, {window, window}, 1}.kernel_gradient(x, gy, true)};
      },
      1e-4);
}

TEST(Eigen, ConvolvesForwardAndBackward) {
  struct Axis {
    int input, taps, padding, stride, dilation;

    plan::Window window() const {
      const int reach = (taps - 1) * dilation;
      const auto output = static_cast<u32>((input + 2 * padding - reach - 1) / stride + 1);
      return {static_cast<u32>(input), output, static_cast<u32>(taps), reach - padding, stride, -dilation};
    }
  };
  struct Case {
    Axis across, down;
    u32 channels, features, images;
  };
  const Case cases[] = {
      {{1, 1, 0, 1, 1}, {1, 1, 0, 1, 1}, 3, 2, 5},    {{28, 5, 2, 1, 1}, {28, 5, 2, 1, 1}, 1, 8, 4},
      {{14, 5, 2, 1, 1}, {13, 3, 1, 1, 1}, 8, 16, 3}, {{4, 3, 1, 1, 1}, {4, 3, 1, 1, 1}, 37, 29, 5},
      {{11, 3, 0, 1, 2}, {9, 2, 0, 1, 1}, 5, 7, 3},   {{17, 3, 1, 2, 1}, {12, 4, 3, 3, 2}, 6, 13, 2},
      {{6, 2, 4, 1, 1}, {5, 3, 5, 2, 1}, 2, 3, 2},    {{24, 20, 1, 1, 1}, {21, 19, 0, 1, 1}, 2, 3, 2}};
  for (const Case &c : cases) {
    SCOPED_TRACE(&c - cases);
    expect_like_naive(
        [&](Device &device) {
          const ops::Windows windows{c.across.window(), c.down.window()};
          const Shape kernels({windows[0].taps, windows[1].taps, c.channels, c.features});
          const Tensor x = small_integers(device, Shape({windows[0].input, windows[1].input, c.channels}, c.images));
          const Tensor w = small_integers(device, kernels, 2), bias = small_integers(device, {1, 1, c.features}, 3);
          const ops::Convolution convolution{2, {windows[0], windows[1]}, 1};
          const Tensor y = ops::map(Op::RELU, ops::add(convolution.forward(x, w), bias));
          const Tensor gy = small_integers(device, y.shape(), 4);
          return Tensors{y, convolution.forward(x, small_integers(device, kernels.resize_batch(c.images), 5)),
                         convolution.image_gradient(gy, w, ops::Type::F32), convolution.kernel_gradient(x, gy, true),
                         convolution.kernel_gradient(x, gy, false)};
        },
        0);
  }
}

/// Sets an environment variable until the end of the scope.
class Setting {
 public:
  Setting(const char *name, const char *value) : name_(name) {
    if (const char *old = std::getenv(name)) old_ = old;
    setenv(name, value, 1);
  }
  ~Setting() { setenv(name_, old_.c_str(), 1); }

 private:
  const char *name_;
  std::string old_;
};

TEST(Eigen, ChangesItsThreadsBetweenRuns) {
  const Setting setting("PRIMITIV_THREADS", "3");
  devices::Eigen device;
  EXPECT_EQ(device.threads(), 3U);
  for (const u32 threads : {1, 5, 2}) {
    device.set_threads(threads);
    EXPECT_EQ(device.threads(), threads);
    const Tensor ones = device.new_tensor_by_vector({300, 300}, Floats(90000, 1));
    EXPECT_EQ(ops::matmul(ones, ones).to_vector(), Floats(90000, 300));
  }
  EXPECT_ERROR(device.set_threads(0), "from 1 to 1024, got 0");
  EXPECT_ERROR(device.set_threads(1025), "got 1025");
  EXPECT_EQ(device.threads(), 2U);
}

TEST(Eigen, RefusesBadSettings) {
  for (const char *text : {"0", "-1", "two", "2x", "1025", "99999999999"}) {
    const Setting setting("PRIMITIV_THREADS", text);
    EXPECT_ERROR(devices::Eigen(), "PRIMITIV_THREADS must be a number");
  }
  const Setting setting("PRIMITIV_ISA", "mmx");
  EXPECT_ERROR(devices::Eigen(), "PRIMITIV_ISA must name");
}

TEST(Eigen, UsesTheInstructionSetAskedFor) {
  for (const cpu::Kernels *kernels : cpu::available_kernels()) {
    const Setting setting("PRIMITIV_ISA", kernels->name);
    EXPECT_PRED_FORMAT2(::testing::IsSubstring, kernels->name, devices::Eigen().description());
  }
}

}  // namespace
}  // namespace primitiv
