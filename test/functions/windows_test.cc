// Pooling and resizing in both layouts, against loops that follow their definitions.
#include <cmath>

#include "test/support/tables.h"

namespace primitiv::test {
namespace {

PRIMITIV_TEST_ON_DEVICES(Windows);

struct Tap {
  u32 cell;
  double weight;
};
/// Along one dim, the cells of each output.
using Taps = std::vector<std::vector<Tap>>;

Taps pooling_taps(u32 inputs, u32 window, u32 padding, u32 stride) {
  Taps all((inputs + 2 * padding - window) / stride + 1);
  for (u32 i = 0; i < all.size(); ++i) {
    for (u32 padded = i * stride; padded < i * stride + window; ++padded) {
      if (padded >= padding && padded < padding + inputs) all[i].push_back({padded - padding, 1.0 / window});
    }
  }
  return all;
}

Taps adaptive_taps(u32 inputs, u32 outputs) {
  Taps all(outputs);
  for (u32 i = 0; i < outputs; ++i) {
    const u32 first = i * inputs / outputs, end = ((i + 1) * inputs + outputs - 1) / outputs;
    for (u32 cell = first; cell < end; ++cell) all[i].push_back({cell, 1.0 / (end - first)});
  }
  return all;
}

Taps resizing_taps(u32 inputs, u32 outputs, F::Interpolation interpolation) {
  Taps all(outputs);
  for (u32 i = 0; i < outputs; ++i) {
    const double centre = std::clamp((i + 0.5) * inputs / outputs - 0.5, 0.0, inputs - 1.0);
    for (u32 cell = 0; cell < inputs; ++cell) {
      const bool is_nearest = cell == i * inputs / outputs;
      const double weight = interpolation == F::Interpolation::NEAREST ? is_nearest : 1 - std::abs(cell - centre);
      if (weight > 0) all[i].push_back({cell, weight});
    }
  }
  return all;
}

/// Checks the values and the gradient of `function` on images of that shape. The pixels have many ties.
void expect_windows(const std::function<Node(const Node &)> &function, const Shape &shape, const Taps &along0,
                    const Taps &along1, bool takes_max) {
  Floats pixels = random_floats(shape.size(), 1, -3, 3);
  for (float &pixel : pixels) pixel = std::round(pixel);
  const Shape result({static_cast<u32>(along0.size()), static_cast<u32>(along1.size()), shape[2]}, shape.batch());
  const Floats upstream = random_floats(result.size(), 2);
  Floats expected(result.size()), gradient(shape.size());
  for (u32 i = 0; i < result.size(); ++i) {
    const u32 plane = i / result.lower_volume(2) * shape.lower_volume(2);
    std::vector<Tap> window;
    for (const Tap &down : along1[i / result[0] % result[1]]) {
      for (const Tap &across : along0[i % result[0]]) {
        window.push_back({plane + down.cell * shape[0] + across.cell, down.weight * across.weight});
      }
    }
    if (takes_max) window = {{std::ranges::max(window, {}, [&](const Tap &tap) { return pixels[tap.cell]; }).cell, 1}};
    for (const auto &[cell, weight] : window) {
      expected[i] += static_cast<float>(weight * pixels[cell]);
      gradient[cell] += static_cast<float>(weight * upstream[i]);
    }
  }

  for (const bool is_channels_last : {false, true}) {
    const auto images = [&](const Shape &own, const Floats &values) {
      if (!is_channels_last) return node(own, values);
      const Tensor turned = F::permute_dims(tensor(own, values), {2, 0, 1});
      return F::permute_dims(node(turned.shape(), turned.to_vector()), {1, 2, 0});
    };
    const Node x = images(shape, pixels), y = function(x), gx = F::grad(y * images(result, upstream), x);
    ASSERT_EQ(y.shape(), result);
    EXPECT_TRUE(near(y, expected)) << "channels-last: " << is_channels_last;
    EXPECT_TRUE(near(gx, gradient)) << "channels-last: " << is_channels_last;
  }
}

/// PoCL takes long to compile each form of loop, so it gets only the first case.
bool is_skipped(const std::string &spec, u32 &number) { return number++ > 0 && spec == "opencl"; }

TEST_P(Windows, PoolsFollowTheirDefinitions) {
  struct Window {
    u32 size, padding, stride;
  };
  const Shape shape({22, 9, 17}, 2);
  u32 number = 0;
  // They overlap, tile, leave a rest, leave gaps, have many taps, and cover the whole image.
  for (const auto &pair : std::vector<std::array<Window, 2>>{{{{3, 1, 2}, {3, 1, 1}}},
                                                             {{{2, 0, 2}, {3, 0, 3}}},
                                                             {{{3, 0, 3}, {2, 0, 2}}},
                                                             {{{2, 1, 5}, {1, 0, 2}}},
                                                             {{{7, 3, 2}, {5, 0, 1}}},
                                                             {{{22, 0, 1}, {8, 1, 1000}}}}) {
    if (is_skipped(spec(), number)) continue;
    SCOPED_TRACE(number);
    const Window a = pair[0], b = pair[1];
    for (const bool takes_max : {false, true}) {
      const auto pool = takes_max ? F::max_pool2d<Node> : F::avg_pool2d<Node>;
      expect_windows([&](const Node &x) { return pool(x, a.size, b.size, a.padding, b.padding, a.stride, b.stride); },
                     shape, pooling_taps(shape[0], a.size, a.padding, a.stride),
                     pooling_taps(shape[1], b.size, b.padding, b.stride), takes_max);
    }
  }
}

TEST_P(Windows, AdaptivePoolsAndResizingFollowTheirDefinitions) {
  const Shape shape({23, 6, 17}, 2);
  u32 number = 0;
  for (const Ids &sizes : std::vector<Ids>{{2, 13}, {46, 12}, {9, 4}, {23, 1}, {1, 1}, {5, 37}}) {
    if (is_skipped(spec(), number)) continue;
    SCOPED_TRACE(number);
    for (const bool takes_max : {false, true}) {
      const auto pool = takes_max ? F::adaptive_max_pool<Node> : F::adaptive_avg_pool<Node>;
      expect_windows([&](const Node &x) { return pool(x, sizes); }, shape, adaptive_taps(shape[0], sizes[0]),
                     adaptive_taps(shape[1], sizes[1]), takes_max);
    }
    for (const F::Interpolation kind : {F::Interpolation::NEAREST, F::Interpolation::BILINEAR}) {
      expect_windows([&](const Node &x) { return F::resize(x, sizes[0], sizes[1], kind); }, shape,
                     resizing_taps(shape[0], sizes[0], kind), resizing_taps(shape[1], sizes[1], kind), false);
    }
  }
}

}  // namespace
}  // namespace primitiv::test
