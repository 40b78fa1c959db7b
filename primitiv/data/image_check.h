// The checks of images and of their options, which several functions share.
#pragma once

#include "primitiv/base/require.h"
#include "primitiv/data/image.h"

namespace primitiv::data {

inline void check_image(const char *name, const Image &image) {
  const double size = 1.0 * image.width * image.height * image.channels;
  PRIMITIV_REQUIRE(size > 0 && size == static_cast<double>(image.pixels.size()),
                   "{}: an image needs a byte for each of its {} x {} x {} places, and at least one, got {}", name,
                   image.width, image.height, image.channels, image.pixels.size());
}

inline void check_options(const char *name, const ImageOptions &options) {
  constexpr std::uint32_t LARGEST_LIMIT = 1 << 29;
  PRIMITIV_REQUIRE(options.channels == 1 || options.channels == 3 || options.channels == 4,
                   "{}: the channels must be 1, 3 or 4, got {}", name, options.channels);
  PRIMITIV_REQUIRE(options.max_pixels <= LARGEST_LIMIT, "{}: max_pixels may be at most {}, got {}", name, LARGEST_LIMIT,
                   options.max_pixels);
}

}  // namespace primitiv::data
