#include "primitiv/data/transforms.h"

#include <algorithm>
#include <cmath>

#include "primitiv/base/require.h"
#include "primitiv/data/image_check.h"
#include "primitiv/functions/functions.h"
#include "primitiv/plan/philox.h"

namespace primitiv::data {
namespace {

using u32 = std::uint32_t;

/// The second word of the key, which keeps these draws apart from others with the same seed.
constexpr u32 AUGMENTATION_STREAM = 0x4155474d;

struct Box {
  u32 left, top, width, height;
};

/// Keys's cubic with a = -0.5, at a distance from its centre.
double cubic(double x) { return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0; }

/// For each position of the result along one axis, the weights of `taps` inputs in a row.
struct Filter {
  /// A triangle that is as wide as two inputs or two outputs, whichever is more, or a cubic of twice that width.
  Filter(u32 inputs, u32 outputs, Resampling resampling) : firsts(outputs) {
    const bool is_cubic = resampling == Resampling::BICUBIC;
    const double scale = static_cast<double>(inputs) / outputs, unit = std::max(scale, 1.0);
    const double radius = is_cubic ? 2 * unit : unit;
    taps = std::min<std::size_t>(std::ceil(2 * radius), inputs);
    weights.resize(outputs * taps);
    for (u32 i = 0; i < outputs; ++i) {
      const double centre = (i + 0.5) * scale - 0.5;
      firsts[i] = std::clamp<double>(std::floor(centre - radius) + 1, 0, inputs - taps);
      const auto height = [&](std::size_t tap) {
        const double distance = std::abs(firsts[i] + tap - centre);
        return is_cubic ? cubic(distance / unit) : std::max(0.0, radius - distance);
      };
      double total = 0;
      for (std::size_t tap = 0; tap < taps; ++tap) total += height(tap);
      for (std::size_t tap = 0; tap < taps; ++tap) weights[i * taps + tap] = height(tap) / total;
    }
  }

  std::size_t taps;
  std::vector<u32> firsts;
  std::vector<float> weights;
};

void check_size(const char *name, const Image &image, u32 width, u32 height) {
  check_image(name, image);
  PRIMITIV_REQUIRE(width > 0 && height > 0 && 1.0 * width * height * image.channels < 0x1p32,
                   "{}: the result must have from 1 to 2^32 - 1 bytes, got {} x {} x {}", name, width, height,
                   image.channels);
}

Image blank_like(const Image &image, u32 width, u32 height) {
  return {width, height, image.channels, std::vector<std::uint8_t>(std::size_t{width} * height * image.channels)};
}

const std::uint8_t *row_of(const Image &image, const Box &box, std::size_t channel, std::size_t y) {
  return &image.pixels[(channel * image.height + box.top + y) * image.width + box.left];
}

/// Each row of the result is mixed first from whole rows, which vector instructions do, and then along itself.
Image resize_box(const Image &image, const Box &box, u32 width, u32 height,
                 Resampling resampling = Resampling::BILINEAR) {
  const Filter across(box.width, width, resampling), down(box.height, height, resampling);
  Image result = blank_like(image, width, height);
  std::uint8_t *next = result.pixels.data();
  std::vector<float> row(box.width);
  for (u32 channel = 0; channel < image.channels; ++channel) {
    for (u32 y = 0; y < height; ++y) {
      std::ranges::fill(row, 0.0f);
      for (std::size_t tap = 0; tap < down.taps; ++tap) {
        const std::uint8_t *source = row_of(image, box, channel, down.firsts[y] + tap);
        const float weight = down.weights[y * down.taps + tap];
        for (std::size_t x = 0; x < row.size(); ++x) row[x] += weight * source[x];
      }
      const float *weights = across.weights.data();
      for (const u32 first : across.firsts) {
        float sum = 0.5f;
        for (std::size_t tap = 0; tap < across.taps; ++tap) sum += *weights++ * row[first + tap];
        *next++ = static_cast<std::uint8_t>(std::clamp(sum, 0.0f, 255.0f));
      }
    }
  }
  return result;
}

/// `share` of each side of the largest central box whose width is `proportion` times its height.
Box central_box(const Image &image, double proportion, double share) {
  const double full_height = std::min<double>(image.height, image.width / proportion);
  const u32 width = std::clamp<double>(std::round(share * full_height * proportion), 1, image.width);
  const u32 height = std::clamp<double>(std::round(share * full_height), 1, image.height);
  return {(image.width - width) / 2, (image.height - height) / 2, width, height};
}

Box random_box(const Image &image, Random &random, double least_area) {
  constexpr int ATTEMPTS = 10;
  constexpr double WIDEST = 4.0 / 3;
  for (int attempt = 0; attempt < ATTEMPTS; ++attempt) {
    const double area = (least_area + (1 - least_area) * random.uniform()) * image.width * image.height;
    const double proportion = std::pow(WIDEST, 2 * random.uniform() - 1);
    const u32 width = std::round(std::sqrt(area * proportion)), height = std::round(std::sqrt(area / proportion));
    if (width == 0 || width > image.width || height == 0 || height > image.height) continue;
    return {random.below(image.width - width + 1), random.below(image.height - height + 1), width, height};
  }
  return central_box(image, std::clamp(1.0 * image.width / image.height, 1 / WIDEST, WIDEST), 1);
}

/// A number for each channel, spread over the pixels of images like `x`.
template <NodeOrTensor Var>
Var for_channels(const Var &x, const std::vector<float> &numbers) {
  const Shape shape = x.shape(), channels({1, 1, shape[2]});
  Var spread;
  if constexpr (std::same_as<Var, Node>) {
    spread = functions::input_node(channels, numbers, &x.device(), &x.graph());
  } else {
    spread = functions::input_tensor(channels, numbers, &x.device());
  }
  return functions::broadcast(functions::broadcast(spread, 0, shape[0]), 1, shape[1]);
}

}  // namespace

Random::Random(u32 seed, u32 epoch, u32 sample) : seed_(seed), counter_{0, 0, epoch, sample} {}

double Random::uniform() {
  const auto words = plan::philox(counter_, {seed_, AUGMENTATION_STREAM});
  if (++counter_[0] == 0) ++counter_[1];
  return static_cast<double>(std::uint64_t{words[0]} << 21 | words[1] >> 11) * 0x1p-53;
}

u32 Random::below(u32 count) {
  PRIMITIV_REQUIRE(count > 0, "Random::below: the count must be positive, got {}", count);
  return static_cast<u32>(uniform() * count);
}

Image resize(const Image &image, u32 width, u32 height, Resampling resampling) {
  check_size("resize", image, width, height);
  return resize_box(image, {0, 0, image.width, image.height}, width, height, resampling);
}

Image crop(const Image &image, u32 left, u32 top, u32 width, u32 height) {
  check_size("crop", image, width, height);
  PRIMITIV_REQUIRE(std::uint64_t{left} + width <= image.width && std::uint64_t{top} + height <= image.height,
                   "crop: the part must lie within the image of {} x {}, got {} x {} at ({}, {})", image.width,
                   image.height, width, height, left, top);
  Image result = blank_like(image, width, height);
  auto next = result.pixels.begin();
  for (u32 channel = 0; channel < image.channels; ++channel) {
    for (u32 y = 0; y < height; ++y)
      next = std::copy_n(row_of(image, {left, top, width, height}, channel, y), width, next);
  }
  return result;
}

Image flip(Image image) {
  check_image("flip", image);
  for (auto row = image.pixels.begin(); row != image.pixels.end(); row += image.width)
    std::reverse(row, row + image.width);
  return image;
}

Image center_crop(const Image &image, u32 width, u32 height, double share) {
  check_size("center_crop", image, width, height);
  PRIMITIV_REQUIRE(share > 0 && share <= 1, "center_crop: the share must be in (0, 1], got {}", share);
  return resize_box(image, central_box(image, 1.0 * width / height, share), width, height);
}

Image random_crop(const Image &image, u32 width, u32 height, Random &random, double least_area) {
  check_size("random_crop", image, width, height);
  PRIMITIV_REQUIRE(least_area > 0 && least_area <= 1, "random_crop: the least area must be in (0, 1], got {}",
                   least_area);
  return resize_box(image, random_box(image, random, least_area), width, height);
}

template <NodeOrTensor Var>
Var normalize(const Var &images, const std::vector<float> &mean, const std::vector<float> &deviation) {
  const Shape shape = images.shape();
  PRIMITIV_REQUIRE(shape.depth() <= 3 && mean.size() == shape[2] && deviation.size() == shape[2],
                   "normalize: needs images [X0,X1,C], C means and C deviations, got {}, {} and {}", shape.to_string(),
                   mean.size(), deviation.size());
  std::vector<float> factors, shifts;
  for (std::size_t i = 0; i < mean.size(); ++i) {
    PRIMITIV_REQUIRE(std::isfinite(mean[i]) && deviation[i] > 0,
                     "normalize: a mean must be finite and a deviation positive, got {} and {}", mean[i], deviation[i]);
    factors.push_back(1 / (255 * deviation[i]));
    shifts.push_back(mean[i] / deviation[i]);
  }
  return functions::cast(images, ElementType::F32) * for_channels(images, factors) - for_channels(images, shifts);
}
template Node normalize(const Node &, const std::vector<float> &, const std::vector<float> &);
template Tensor normalize(const Tensor &, const std::vector<float> &, const std::vector<float> &);

}  // namespace primitiv::data
