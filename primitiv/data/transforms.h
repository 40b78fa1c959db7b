// Preparing and augmenting images.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "primitiv/data/image.h"
#include "primitiv/graph/graph.h"

namespace primitiv::data {

/// A generator of random numbers for augmentation.
class PRIMITIV_DATA_API Random {
 public:
  /// The sequence depends on these three numbers alone, and is the same on every system.
  explicit Random(std::uint32_t seed, std::uint32_t epoch = 0, std::uint32_t sample = 0);
  /// A number that is uniform in [0, 1).
  double uniform();
  /// An integer that is uniform from 0 to `count` - 1. Throws if `count` is 0.
  std::uint32_t below(std::uint32_t count);

 private:
  std::uint32_t seed_;
  std::array<std::uint32_t, 4> counter_;
};

/// How `resize` interpolates.
enum class Resampling {
  BILINEAR,  ///< Between two pixels each way.
  BICUBIC,   ///< Among four pixels each way, which is sharper.
};

/// The image at another size, antialiased where it shrinks, as in Pillow. Throws on a size of 0 or a result of 2^32
/// bytes or more.
PRIMITIV_DATA_API Image resize(const Image &image, std::uint32_t width, std::uint32_t height,
                               Resampling resampling = Resampling::BILINEAR);
/// The part with that top left corner and size; throws unless it lies within the image and is not empty.
PRIMITIV_DATA_API Image crop(const Image &image, std::uint32_t left, std::uint32_t top, std::uint32_t width,
                             std::uint32_t height);
/// The mirror image, with left and right swapped.
PRIMITIV_DATA_API Image flip(Image image);

/// The largest central part with the proportions of the result, or `share` of each of its sides, resized. Throws unless
/// 0 < share <= 1.
PRIMITIV_DATA_API Image center_crop(const Image &image, std::uint32_t width, std::uint32_t height, double share = 1);
/// A random part with from `least_area` to all of the area and proportions from 3:4 to 4:3, resized, as by
/// torchvision's RandomResizedCrop. Throws unless 0 < least_area <= 1.
PRIMITIV_DATA_API Image random_crop(const Image &image, std::uint32_t width, std::uint32_t height, Random &random,
                                    double least_area = 0.08);

/// (x / 255 - mean) / deviation as F32, for images {X0, X1, channels}. Throws unless there is one finite mean and one
/// positive deviation for each channel.
template <NodeOrTensor Var>
PRIMITIV_DATA_API Var normalize(const Var &images, const std::vector<float> &mean, const std::vector<float> &deviation);

}  // namespace primitiv::data
