// The kernels for depthwise convolutions, of the GPU back end and of Eigen. On small whole numbers every sum is exact,
// in any order.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include <fmt/format.h>

#include <random>

#include "primitiv/functions/windows.h"
#include "primitiv/primitiv.h"
#include "primitiv/tensor/internals.h"
#include "primitiv/tensor/ops/conv/convolution.h"
#include "primitiv/tensor/ops/conv/depthwise.h"
#include "test/devices/gpu_support.h"

namespace primitiv::devices::gpu {
namespace {

namespace F = functions;
using plan::Type;
using test::Floats;
using GpuDepthwise = test::WithDriver;

Tensor whole_numbers(Device &device, const Shape &shape, u32 seed, Type type = Type::F32) {
  Floats numbers = test::random_floats(shape.size(), seed, -4, 4);
  for (float &x : numbers) x = std::round(x);
  return ops::resident(ops::cast(device.new_tensor_by_vector(shape, numbers), type));
}

/// Channels-last images that start `offset` elements into their array.
Tensor images(Device &device, const Shape &shape, u32 seed, Type type = Type::F32, u32 offset = 0) {
  const Tensor all = whole_numbers(device, {offset + shape.size()}, seed, type);
  return ops::ImageOrder{true}.restore(ops::slice(all, 0, offset, offset + shape.size()), shape);
}

/// Whether `compute` takes the fused kernel, which is a product. The composed form has none.
bool records_a_product(Device &device, const std::function<Tensor()> &compute) {
  device.wait();
  const Tensor result = compute();
  const plan::Tape tape = detail::TensorInternals::runtime(device)->snapshot();
  return std::ranges::count(tape.entries, plan::Instruction::Kind::PRODUCT, &plan::Tape::Entry::kind) > 0;
}

struct Side {
  plan::Window window() const {
    return detail::flipped(detail::window_over("conv2d", size, taps, padding, stride, dilation));
  }

  u32 size, taps, padding, stride = 1, dilation = 1;
};

struct Layer {
  Tensor x(Device &device) const {
    return images(device, Shape({sides[0].size, sides[1].size, channels}, batch), 1, image_type, offset);
  }
  Tensor w(Device &device) const {
    return whole_numbers(device, {sides[0].taps, sides[1].taps, 1, channels * multiplier}, 2, kernel_type);
  }
  Tensor gy(Device &device) const {
    const Shape shape({windows()[0].output, windows()[1].output, channels * multiplier}, batch);
    return images(device, shape, 3, image_type, offset);
  }
  ops::Windows windows() const { return {sides[0].window(), sides[1].window()}; }

  /// The result, after an epilogue that loads, and both gradients.
  std::vector<Floats> results(Device &device) const {
    const ops::Convolution convolution{2, {windows()[0], windows()[1]}, channels};
    const Tensor inputs = x(device), kernels = w(device), outputs = gy(device);
    const Tensor all[] = {ops::cast(ops::add(convolution.forward(inputs, kernels), outputs), image_type),
                          ops::cast(convolution.image_gradient(outputs, kernels, image_type), image_type),
                          convolution.kernel_gradient(inputs, outputs, true)};
    return {all[0].to_vector(), all[1].to_vector(), all[2].to_vector()};
  }

  void expect_like_naive(Device &device) const {
    const std::vector<Floats> actual = results(device), expected = results(test::shared_device("naive"));
    for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(test::near(actual[i], expected[i], 0)) << i;
  }

  bool takes_fused_kernels(Device &device) const {
    const Tensor inputs = x(device), kernels = w(device), outputs = gy(device);
    return records_a_product(device, [&] { return ops::convolve_depthwise(inputs, kernels, windows()); }) &&
           records_a_product(device, [&] { return ops::depthwise_kernel_gradient(inputs, outputs, windows()); });
  }

  Side sides[2];
  u32 channels, batch = 1;
  Type image_type = Type::F32, kernel_type = image_type;
  u32 offset = 0, multiplier = 1;
};

Layer seeded_layer(u32 seed) {
  std::mt19937 random(seed);
  const auto from = [&](u32 least, u32 most) { return least + static_cast<u32>(random() % (most - least + 1)); };
  const auto mostly = [&](u32 usual, u32 most) { return from(0, 1) == 0 ? usual : from(usual, most); };
  const auto side = [&] {
    const u32 taps = seed % 2 == 0 ? from(1, 3) : from(3, mostly(7, 12));
    const u32 dilation = mostly(1, 4), span = (taps - 1) * dilation + 1;
    const u32 padding = from(0, span), least = std::max(span, 2 * padding + 2) - 2 * padding;
    return Side{from(least, least + 20), taps, padding, mostly(1, 4), dilation};
  };
  const auto type = [&] { return std::array{Type::F32, Type::BF16, Type::F16}[from(0, 2)]; };
  return {{side(), side()}, seed % 5 == 3 ? from(2, 9) : 4 * mostly(1, 10), from(1, 4), type(), type(), mostly(0, 8)};
}

TEST_F(GpuDepthwise, ChosenLayersAgreeWithNaive) {
  const auto device = open(as_gpu());
  const Layer layers[] = {
      {{{14, 3, 1}, {12, 3, 1}}, 24, 5, Type::BF16},      {{{7, 3, 1}, {7, 3, 1}}, 8, 9, Type::F32},
      {{{14, 3, 1, 2}, {15, 3, 1, 2}}, 8, 3, Type::BF16}, {{{9, 7, 3}, {7, 7, 3}}, 36, 9, Type::BF16},
      {{{21, 5, 8, 1, 4}, {1, 1, 0}}, 7, 2, Type::F16},   {{{18, 16, 2}, {20, 19, 1}}, 4, 2, Type::F32}};
  for (const Layer &layer : layers) {
    SCOPED_TRACE(&layer - layers);
    EXPECT_TRUE(layer.takes_fused_kernels(*device));
    layer.expect_like_naive(*device);
  }
}

TEST_F(GpuDepthwise, SeededLayersAgreeWithNaive) {
  // A CPU driver takes seconds to build each layer's kernels.
  const u32 count = !hardware.serial || std::getenv("PRIMITIV_TEST_ALL_FORMS") != nullptr ? 60 : 4;
  const std::unique_ptr<Device> devices[] = {open(as_gpu()), open(as_gpu(16))};
  for (u32 seed = 0; seed < count; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const Layer layer = seeded_layer(seed);
    EXPECT_TRUE(layer.takes_fused_kernels(*devices[seed % 3 / 2]));
    layer.expect_like_naive(*devices[seed % 3 / 2]);
  }
}

TEST(EigenDepthwise, LayersAgreeWithNaive) {
  Device &device = test::shared_device("eigen");
  // These have several tiles in each direction, several blocks of channels, and parts of several images.
  std::vector<Layer> layers{
      {{{70, 3, 1}, {41, 2, 1}}, 5, 2}, {{{4, 5, 2}, {3, 3, 1}}, 70, 23}, {{{999, 33, 0, 2}, {1, 1, 0}}, 3}};
  for (u32 seed = 0; seed < 40; ++seed) layers.push_back(seeded_layer(seed));
  for (const Layer &layer : layers) {
    SCOPED_TRACE(&layer - layers.data());
    EXPECT_TRUE(layer.takes_fused_kernels(device));
    layer.expect_like_naive(device);
  }
}

TEST_F(GpuDepthwise, OtherLayersAreComposed) {
  const auto device = open(as_gpu());
  const Layer usual{{{5, 3, 1}, {4, 2, 1}}, 4}, wide{{{40, 33, 0}, {2, 1, 0}}, 4};
  EXPECT_FALSE(wide.takes_fused_kernels(*device));
  wide.expect_like_naive(*device);
  Layer multiplying = usual;
  multiplying.multiplier = 3;
  multiplying.expect_like_naive(*device);
  const Tensor planar = ops::dense(usual.x(*device)), kernels = usual.w(*device);
  EXPECT_FALSE(records_a_product(*device, [&] { return ops::convolve_depthwise(planar, kernels, usual.windows()); }));
  const Layer large{{{5, 5, 2}, {4, 3, 1}}, 4};
  const Tensor many_taps = large.w(*device);
  EXPECT_TRUE(records_a_product(*device, [&] { return ops::convolve_depthwise(planar, many_taps, large.windows()); }));
  EXPECT_FALSE(usual.takes_fused_kernels(test::shared_device("naive")));
  EXPECT_EQ(usual.takes_fused_kernels(*open(hardware)), !hardware.serial);
}

TEST_F(GpuDepthwise, TheResultNeedsNoCopyOfTheImages) {
  const auto device = open(as_gpu());
  const Layer layer{{{14, 3, 1}, {13, 3, 1}}, 24, 5, Type::BF16};
  const Tensor x = layer.x(*device), w = layer.w(*device);
  device->wait();
  const std::uint64_t before = device->statistics().launches;
  const Tensor y = F::relu(F::conv2d(x, w, {.padding = 1, .groups = 24}));
  device->wait();
  // One turns the kernels.
  EXPECT_EQ(device->statistics().launches - before, 2U);
  EXPECT_TRUE(ops::is_channels_last(y));
}

// The images end within a tile, and the first tap never reads their last column.
TEST_F(GpuDepthwise, AnInfiniteInputReachesOnlyTheTapsThatReadIt) {
  const auto device = open(as_gpu());
  const Layer layer{{{5, 3, 1}, {1, 1, 0}}, 4};
  Floats inputs(20, 1);
  inputs[16] = INFINITY;
  const Tensor x = ops::channels_to_dim2(device->new_tensor_by_vector({4, 5}, inputs));
  const Tensor gy = ops::channels_to_dim2(device->new_tensor_by_vector({4, 5}, Floats(20, 1)));
  EXPECT_TRUE(test::near(ops::depthwise_kernel_gradient(x, gy, layer.windows()),
                         {INFINITY, INFINITY, 4, 4, 5, 4, 4, 5, 4, 4, 5, 4}, 0));
}

TEST_F(GpuDepthwise, SecondDerivativesAgreeWithNaive) {
  const auto results = [](Device &device) {
    Graph graph;
    const Graph::Scope scope(graph);
    const Layer layer{{{5, 2, 1}, {4, 1, 0}}, 4, 2};
    const Node x = F::input<Node>(layer.x(device)), w = F::input<Node>(layer.w(device));
    const Node y = F::conv2d(x, w, {.padding = {1, 0}, .groups = 4});
    const std::vector<Node> first = F::grad(y * y, {x, w});
    return std::array{F::grad(first[0] * x, w).to_vector(), F::grad(first[1] * w, x).to_vector()};
  };
  EXPECT_EQ(results(*open(as_gpu())), results(test::shared_device("naive")));
}

}  // namespace
}  // namespace primitiv::devices::gpu
#endif
