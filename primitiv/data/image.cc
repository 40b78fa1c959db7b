// From a file of either format to upright planes.
#include "primitiv/data/image.h"

#include "primitiv/data/codecs.h"
#include "primitiv/data/image_check.h"
#include "primitiv/io/input_file.h"

namespace primitiv::data {
namespace {

constexpr std::size_t MAX_FILE_BYTES = std::size_t{1} << 30;

/// The weights of ITU-R BT.601, in units of 2^-16.
std::uint8_t grey_of(const std::uint8_t *rgb) {
  return (19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16;
}

/// `step` is the distance in bytes between the pixels at `from`.
void copy_row(const std::uint8_t *from, std::ptrdiff_t step, std::ptrdiff_t count, std::uint8_t *to) {
  if (step == 4) {  // With a known step, the compiler uses vector instructions.
    for (std::ptrdiff_t x = 0; x < count; ++x) to[x] = from[4 * x];
  } else {
    for (std::ptrdiff_t x = 0; x < count; ++x) to[x] = from[step * x];
  }
}

Image upright_planes(Decoded stored, std::uint32_t channels) {
  if (channels == 1) {
    for (std::size_t i = 0; i < stored.rgba.size(); i += 4) stored.rgba[i] = grey_of(&stored.rgba[i]);
  }
  Image image{stored.width, stored.height, channels, std::vector<std::uint8_t>(stored.rgba.size() / 4 * channels)};
  const std::uint8_t *corner = stored.rgba.data();
  std::ptrdiff_t across = 4, down = 4 * std::ptrdiff_t{stored.width};
  const int orientation = stored.orientation;
  if (orientation >= 5) {
    std::swap(image.width, image.height);
    std::swap(across, down);
  }
  if (orientation % 4 >= 2) {
    corner += (image.width - 1) * across;
    across = -across;
  }
  if (orientation % 4 == 3 || orientation % 4 == 0) {
    corner += (image.height - 1) * down;
    down = -down;
  }
  for (std::size_t y = 0; y < image.height; ++y) {
    for (std::size_t channel = 0; channel < channels; ++channel) {
      copy_row(corner + static_cast<std::ptrdiff_t>(y) * down + channel, across, image.width,
               &image.pixels[(channel * image.height + y) * image.width]);
    }
  }
  return image;
}

}  // namespace

Decoded::Decoded(std::uint32_t width, std::uint32_t height, std::uint32_t max_pixels) : width(width), height(height) {
  const std::uint64_t pixels = std::uint64_t{width} * height;
  PRIMITIV_REQUIRE(pixels <= max_pixels, "an image may have at most {} pixels (max_pixels), got {} x {}", max_pixels,
                   width, height);
  rgba.resize(4 * pixels);
}

Image read_image(const std::string &path, const ImageOptions &options) {
  check_options("read_image", options);
  return io::naming_file("read", path, [&] {
    io::InputFile file(path);
    const bool is_jpeg = file.head().starts_with(JPEG_SIGNATURE);
    if (!is_jpeg && !file.head().starts_with(PNG_SIGNATURE)) file.refuse("a JPEG or PNG file");
    const auto decode = is_jpeg ? decode_jpeg : decode_png;
    return upright_planes(decode(file.read_rest(MAX_FILE_BYTES), options.max_pixels), options.channels);
  });
}

}  // namespace primitiv::data
