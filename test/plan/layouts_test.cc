// Images give the same results whether a device keeps them planar or interleaves them.
#include <deque>
#include <random>

#include "primitiv/primitiv.h"
#include "primitiv/tensor/ops/ops.h"
#include "test/plan/plan_device.h"
#include "test/support/support.h"

namespace primitiv::test {
namespace {

namespace F = functions;
using u32 = std::uint32_t;

/// The result and all gradients of a seeded chain of image layers.
std::vector<Floats> run_chain(Device &device, u32 seed, u32 &channels_last) {
  std::mt19937 random(seed);
  const auto from = [&](u32 least, u32 most) { return least + static_cast<u32>(random() % (most - least + 1)); };
  Device::set_default(device);
  Graph graph;
  const Graph::Scope scope(graph);
  std::deque<Parameter> parameters;
  const auto parameter = [&](const Shape &shape) {
    parameters.emplace_back(shape, random_floats(shape.size(), from(0, 999), -1, 1)).reset_gradient();
    return F::parameter<Node>(parameters.back());
  };
  const auto input = [&](const Shape &shape) {
    return F::input<Node>(shape, random_floats(shape.size(), seed, -1, 1));
  };

  const Shape first{from(5, 12), from(5, 12), from(1, 5)};
  Node x = parameter(first);
  x = x + input(first.resize_batch(from(1, 3)));
  for (u32 layer = 0; layer < 4; ++layer) {
    const u32 channels = x.shape()[2], outputs = from(1, 3) == 1 ? from(17, 21) : from(1, 9);
    const u32 p0 = from(0, 3), p1 = from(0, 3), s0 = from(1, 3), s1 = from(1, 3), dilation = from(1, 4) / 4 + 1;
    const u32 k0 = from(1, std::min(5U, (x.shape()[0] + 2 * p0 - 1) / dilation + 1));
    const u32 k1 = from(1, std::min(5U, x.shape()[1] + 2 * p1));
    switch (layer == 0 ? 0 : from(0, 9)) {
      case 0: x = F::conv2d(x, parameter({k0, k1, channels, outputs}), p0, p1, s0, s1, dilation, 1); break;
      case 1: x = F::conv_transpose2d(x, parameter({k0, k1, outputs, channels}), 0, 0, s0, s1, dilation, 1); break;
      case 2: x = F::conv2d(x, parameter({1, 1, channels, outputs}), 0, 0, 1, 1, 1, 1); break;
      case 3: x = F::max_pool2d(x, 3, 2, 1, 1, s0, s1); break;
      case 4: x = F::avg_pool2d(x, 1 + 2 * (p0 % 2), 1, p0 % 2, 0, s0, 1); break;
      case 5: x = F::concat({x, F::tanh(x)}, p0 % 3); break;
      case 6:
        x = F::group_norm(x,
                          channels % 3 == 0 ? channels / 3
                          : p0 % 2 == 0     ? 1
                                            : channels,
                          parameter({channels}), parameter({channels}), 0.5f);
        break;
      case 7:
        x = F::layer_norm(F::permute_dims(x, {2, 0, 1}), parameter({channels}), parameter({channels}), 0.5f);
        x = F::permute_dims(x, {1, 2, 0});
        break;
      case 8: x = F::permute_dims(F::softmax(F::permute_dims(x, {1, 2, 0}), p0 % 3), {2, 0, 1}); break;
      default: {
        const Node gain = parameter({channels}), bias = parameter({channels});
        x = F::batch_norm(x, gain, bias, 2, 0.5f);
      }
    }
    channels_last += ops::is_channels_last(graph.forward(x)) ? 1 : 0;
  }
  (x * input(x.shape())).backward();
  std::vector<Floats> results{x.to_vector()};
  for (const Parameter &each : parameters) results.push_back(each.gradient().to_vector());
  return results;
}

TEST(Layouts, ChannelsLastImagesAgreeWithPlanarOnes) {
  constexpr u32 CHAINS = 150;
  u32 channels_last = 0, channels_last_on_naive = 0;
  for (u32 seed = 0; seed < CHAINS; ++seed) {
    PlanDevice device(PlanDevice::gpu_limits(), seed % 2 == 0 ? 2 : 8);
    const std::vector<Floats> actual = run_chain(device, seed, channels_last);
    const std::vector<Floats> expected = run_chain(shared_device("naive"), seed, channels_last_on_naive);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(near(actual[i], expected[i], 1e-4)) << "seed " << seed << ", result " << i;
    }
  }
  EXPECT_GT(channels_last, channels_last_on_naive + CHAINS);
}

}  // namespace
}  // namespace primitiv::test
