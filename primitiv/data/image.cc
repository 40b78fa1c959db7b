// Reads an image file: chooses the decoder, turns the image upright, and splits it into a plane for each channel.
#include "primitiv/data/image.h"

#include <algorithm>

#include "primitiv/data/codecs.h"
#include "primitiv/data/image_check.h"
#include "primitiv/io/input_file.h"

namespace primitiv::data {
namespace {

using namespace std::string_view_literals;
using Colour = std::array<std::uint8_t, 3>;

constexpr std::size_t MAX_FILE_BYTES = std::size_t{1} << 30;
constexpr ImageFormat FORMATS[] = {{"JPEG", 0, "\xff\xd8\xff", decode_jpeg},
                                   {"PNG", 0, "\x89PNG\r\n\x1a\n", decode_png},
                                   {"WebP", 8, "WEBPVP8", decode_webp},
                                   {"AVIF", 4, "ftypavif"},
                                   {"BMP", 6, "\0\0\0\0\x36\0\0\0\x28"sv},
                                   {"GIF", 0, "GIF8"},
                                   {"HEIF", 4, "ftyphei"},
                                   {"HEIF", 4, "ftypmif1"},
                                   {"JPEG 2000", 4, "jP  \r\n"},
                                   {"JPEG XL", 4, "JXL \r\n"},
                                   {"TIFF", 0, "II*\0"sv},
                                   {"TIFF", 0, "MM\0*"sv}};

/// White, unless all that is visible is so nearly white that it would vanish there.
Colour background_for(const std::vector<std::uint8_t> &rgba) {
  constexpr Colour WHITE = {255, 255, 255}, BLACK = {0, 0, 0};
  constexpr std::uint8_t NEARLY_WHITE = 240;
  bool is_anything_visible = false;
  for (std::size_t i = 0; i < rgba.size(); i += 4) {
    if (rgba[i + 3] == 0) continue;
    if (std::min({rgba[i], rgba[i + 1], rgba[i + 2]}) < NEARLY_WHITE) return WHITE;
    is_anything_visible = true;
  }
  return is_anything_visible ? BLACK : WHITE;
}

void blend_onto(Colour background, std::vector<std::uint8_t> &rgba) {
  for (std::size_t i = 0; i < rgba.size(); i += 4) {
    const int alpha = rgba[i + 3];
    if (alpha == 255) continue;
    for (const std::size_t channel : {0, 1, 2})
      rgba[i + channel] = (rgba[i + channel] * alpha + background[channel] * (255 - alpha) + 127) / 255;
  }
}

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

const ImageFormat *format_of(std::string_view head) {
  for (const ImageFormat &format : FORMATS) {
    if (head.substr(std::min(format.offset, head.size())).starts_with(format.signature)) return &format;
  }
  return nullptr;
}

Image read_image(const std::string &path, const ImageOptions &options) {
  check_options("read_image", options);
  return io::naming_file("read", path, [&] {
    io::InputFile file(path);
    const ImageFormat *format = format_of(file.head());
    if (format == nullptr) file.refuse("a JPEG, PNG or WebP file");
    PRIMITIV_REQUIRE(format->decode != nullptr, "it is not a JPEG, PNG or WebP file: its format is {}", format->name);
    Decoded stored = format->decode(file.read_rest(MAX_FILE_BYTES), options.max_pixels);
    if (stored.has_alpha && options.channels != 4)
      blend_onto(options.background ? *options.background : background_for(stored.rgba), stored.rgba);
    return upright_planes(std::move(stored), options.channels);
  });
}

}  // namespace primitiv::data
