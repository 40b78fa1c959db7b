// A convolution and its gradients as plain loops, to hold a device against. Sums of small whole numbers are exact in
// any order, and so the results must be equal.
#pragma once

#include <cmath>
#include <functional>
#include <limits>

#include "primitiv/functions/functions.h"
#include "primitiv/plan/type.h"
#include "test/support/exact.h"

namespace primitiv::test {

namespace F = functions;

struct ConvolutionCase {
  using u32 = std::uint32_t;

  struct Axis {
    u32 outputs() const { return (size + 2 * padding - (taps - 1) * dilation - 1) / stride + 1; }
    /// The kernels are flipped. A cell in the padding is not below `size`.
    u32 input(u32 output, u32 tap) const { return output * stride + (taps - 1 - tap) * dilation - padding; }

    u32 size = 1, taps = 1, padding = 0, stride = 1, dilation = 1;
  };
  struct Results {
    Floats y, gx, gw;
  };

  Axis axis(std::size_t i) const { return i < axes.size() ? axes[i] : Axis{}; }

  template <typename Size>
  Shape shape_of(const Size &size, std::initializer_list<u32> last, u32 samples) const {
    std::vector<u32> dims;
    dims.reserve(axes.size() + last.size());
    for (const Axis &each : axes) dims.push_back(std::invoke(size, each));
    dims.insert(dims.end(), last);
    return Shape(dims, samples);
  }
  Shape x_shape() const { return shape_of(&Axis::size, {groups * inputs}, batch); }
  Shape w_shape() const { return shape_of(&Axis::taps, {inputs, groups * outputs}, 1); }
  Shape y_shape() const { return shape_of(&Axis::outputs, {groups * outputs}, batch); }

  Results by_definition(const Floats &x, const Floats &w, const Floats &gy) const {
    Results results{Floats(gy.size()), Floats(x.size()), Floats(w.size())};
    const Axis a = axis(0), b = axis(1), c = axis(2);
    const u32 pixels = a.outputs() * b.outputs() * c.outputs(), taps = a.taps * b.taps * c.taps;
    for (u32 at = 0; at < pixels * taps; ++at) {
      const u32 pixel = at / taps, tap = at % taps;
      const u32 i = a.input(pixel % a.outputs(), tap % a.taps);
      const u32 j = b.input(pixel / a.outputs() % b.outputs(), tap / a.taps % b.taps);
      const u32 k = c.input(pixel / a.outputs() / b.outputs(), tap / a.taps / b.taps);
      if (i >= a.size || j >= b.size || k >= c.size) continue;
      for (u32 plane = 0; plane < groups * outputs * batch; ++plane) {
        for (u32 channel = 0; channel < inputs; ++channel) {
          const u32 in_x = i + a.size * (j + b.size * (k + c.size * (channel + plane / outputs * inputs)));
          const u32 in_w = tap + taps * (channel + inputs * (plane % (groups * outputs))),
                    in_y = pixel + pixels * plane;
          results.y[in_y] += x[in_x] * w[in_w];
          results.gx[in_x] += gy[in_y] * w[in_w];
          results.gw[in_w] += gy[in_y] * x[in_x];
        }
      }
    }
    return results;
  }

  Results on(Device &device, const Floats &x, const Floats &w, const Floats &gy) const {
    Graph graph;
    const Graph::Scope scope(graph);
    const auto sides = [&](u32 Axis::*size) {
      return axes.size() == 1   ? F::Sides(axis(0).*size)
             : axes.size() == 2 ? F::Sides(axis(0).*size, axis(1).*size)
                                : F::Sides(axis(0).*size, axis(1).*size, axis(2).*size);
    };
    const F::ConvolutionOptions options{sides(&Axis::stride), sides(&Axis::padding), sides(&Axis::dilation), groups};
    const Node images = F::input<Node>(x_shape(), x, device), kernels = F::input<Node>(w_shape(), w, device);
    const Node y = axes.size() == 1   ? F::conv1d(images, kernels, options)
                   : axes.size() == 2 ? F::conv2d(images, kernels, options)
                                      : F::conv3d(images, kernels, options);
    const Node loss = F::batch::sum(F::sum(F::flatten(y * F::input<Node>(y_shape(), gy, device)), 0));
    const std::vector<Node> gradients = F::grad(loss, {images, kernels});
    return {y.to_vector(), gradients[0].to_vector(), gradients[1].to_vector()};
  }

  void expect_exact(Device &device) const {
    const Floats x = random_integers(x_shape().size(), 1), w = random_integers(w_shape().size(), 2);
    const Floats gy = random_integers(y_shape().size(), 3);
    Results expected = by_definition(x, w, gy);
    if (device.precision() == Precision::BF16) {
      for (Floats *numbers : {&expected.y, &expected.gx}) {
        for (float &number : *numbers) number = plan::rounded(plan::Type::BF16, number);
      }
    }
    const Results actual = on(device, x, w, gy);
    EXPECT_TRUE(near(actual.y, expected.y, 0));
    EXPECT_TRUE(near(actual.gx, expected.gx, 0));
    EXPECT_TRUE(near(actual.gw, expected.gw, 0));
  }

  /// With group 0 of all three arguments infinite, the other groups' results must be what they were.
  void expect_groups_apart(Device &device) const {
    Floats x = random_integers(x_shape().size(), 1), w = random_integers(w_shape().size(), 2);
    Floats gy = random_integers(y_shape().size(), 3);
    const auto fill_first_group = [&](Floats &numbers, u32 samples, float k) {
      const std::size_t each = numbers.size() / samples;
      for (u32 i = 0; i < samples; ++i) std::fill_n(&numbers[i * each], each / groups, k);
      return numbers;
    };
    Results clean = on(device, x, w, gy);
    const float infinity = std::numeric_limits<float>::infinity();
    Results dirty = on(device, fill_first_group(x, batch, infinity), fill_first_group(w, 1, infinity),
                       fill_first_group(gy, batch, infinity));
    EXPECT_FALSE(std::isfinite(dirty.y[0]));
    EXPECT_TRUE(near(fill_first_group(dirty.y, batch, 0), fill_first_group(clean.y, batch, 0), 0));
    EXPECT_TRUE(near(fill_first_group(dirty.gx, batch, 0), fill_first_group(clean.gx, batch, 0), 0));
    EXPECT_TRUE(near(fill_first_group(dirty.gw, 1, 0), fill_first_group(clean.gw, 1, 0), 0));
  }

  std::vector<Axis> axes;
  u32 groups, inputs, outputs;  ///< The last two count the channels of one group.
  u32 batch = 1;
};

}  // namespace primitiv::test
