// Preparing and augmenting images.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "primitiv/data/image.h"
#include "primitiv/graph/graph.h"

namespace primitiv::data {

/// Random numbers that depend on the three arguments alone, on every system.
class Random {
 public:
  explicit Random(std::uint32_t seed, std::uint32_t epoch = 0, std::uint32_t sample = 0);
  /// In [0, 1).
  double uniform();
  /// From 0 to `count` - 1; throws if count is 0.
  std::uint32_t below(std::uint32_t count);

 private:
  std::uint32_t seed_;
  std::array<std::uint32_t, 4> counter_;
};

/// Bilinear, and antialiased where it shrinks, as in Pillow. Throws on a size of 0 or a result of 2^32 bytes or more.
Image resize(const Image &image, std::uint32_t width, std::uint32_t height);
/// The part with that top left corner and size; throws unless it lies within the image and is not empty.
Image crop(const Image &image, std::uint32_t left, std::uint32_t top, std::uint32_t width, std::uint32_t height);
/// Left and right swapped.
Image flip(Image image);

/// The largest central part with the proportions of the result, or `share` of each of its sides, resized. Throws unless
/// 0 < share <= 1.
Image center_crop(const Image &image, std::uint32_t width, std::uint32_t height, double share = 1);
/// A random part with from `least_area` to all of the area and proportions from 3:4 to 4:3, resized, as by
/// torchvision's RandomResizedCrop. Throws unless 0 < least_area <= 1.
Image random_crop(const Image &image, std::uint32_t width, std::uint32_t height, Random &random,
                  double least_area = 0.08);

/// (x / 255 - mean) / deviation as F32, for images {X0, X1, channels}. Throws unless there is one finite mean and one
/// positive deviation for each channel.
template <NodeOrTensor Var>
Var normalize(const Var &images, const std::vector<float> &mean, const std::vector<float> &deviation);

}  // namespace primitiv::data
