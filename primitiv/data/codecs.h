// The decoders of image files. The caller adds the file's name to errors.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace primitiv::data {

/// An image as its file stores it.
struct Decoded {
  /// Takes the memory for the pixels; throws if they are too many.
  Decoded(std::uint32_t width, std::uint32_t height, std::uint32_t max_pixels);

  std::uint32_t width, height;
  std::vector<std::uint8_t> rgba;  ///< Four bytes for each pixel.
  bool has_alpha = false;          ///< Otherwise every pixel is opaque.
  int orientation = 1;             ///< EXIF's, from 1 to 8.
};

Decoded decode_jpeg(std::string_view file, std::uint32_t max_pixels);
Decoded decode_png(std::string_view file, std::uint32_t max_pixels);
/// Of an animation, the first frame.
Decoded decode_webp(std::string_view file, std::uint32_t max_pixels);

struct ImageFormat {
  const char *name;
  std::size_t offset;  ///< Of the signature in a file.
  std::string_view signature;
  Decoded (*decode)(std::string_view file, std::uint32_t max_pixels) = nullptr;  ///< Null if it is only recognised.
};

/// The format of a file that begins with these bytes, or null.
const ImageFormat *format_of(std::string_view head);

/// The unsigned number at `position`. Bytes beyond the end count as 0.
inline std::size_t number_at(std::string_view bytes, std::size_t position, std::size_t size, bool big_endian = true) {
  std::size_t number = 0;
  for (std::size_t i = 0; i < size; ++i) {
    const std::size_t place = position + (big_endian ? i : size - 1 - i);
    number = number << 8 | (place < bytes.size() ? static_cast<std::uint8_t>(bytes[place]) : 0);
  }
  return number;
}

}  // namespace primitiv::data
