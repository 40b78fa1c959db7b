// Images in host memory, and the files and folders that hold them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "primitiv/tensor/shape.h"

namespace primitiv::data {

/// An image in host memory. A function that takes one throws if it is empty, or if its pixels do not fit its sizes.
struct Image {
  /// {width, height, channels}, as `Conv2d` takes it: `F::input_bytes<Node>(image.shape(), image.pixels)`.
  Shape shape() const { return {width, height, channels}; }

  /// Whether the sizes and the pixels are equal.
  bool operator==(const Image &other) const = default;

  std::uint32_t width = 0;           ///< The pixels in a row.
  std::uint32_t height = 0;          ///< The number of rows.
  std::uint32_t channels = 0;        ///< 1 for grey, 3 for RGB or 4 for RGBA.
  std::vector<std::uint8_t> pixels;  ///< A plane of bytes for each channel, each from its top row down.
};

/// How to decode an image file.
struct ImageOptions {
  std::uint32_t channels = 3;          ///< 1 for grey, 3 for RGB or 4 for RGBA, whatever the file has.
  std::uint32_t max_pixels = 1 << 27;  ///< A larger image is refused before it is decoded.
  /// The RGB colour behind transparent parts, unless alpha is kept as a fourth channel. By default it is white, or
  /// black for a picture that is all white.
  std::optional<std::array<std::uint8_t, 3>> background = {};
};

/// Reads a JPEG, PNG or WebP file, whatever its name, and turns it upright as its EXIF or XMP data says. Throws, naming
/// the file, if it is damaged or of another kind, or if its header shows too many pixels.
PRIMITIV_DATA_API Image read_image(const std::string &path, const ImageOptions &options = {});

/// Image files with their labels.
struct ImageFiles {
  std::vector<std::string> paths;     ///< The image files.
  std::vector<std::uint32_t> labels;  ///< For each path, an index into `classes`.
  std::vector<std::string> classes;   ///< The name of each class.
};

/// The images at any depth of each subfolder, whose name is their class. Classes and paths are sorted, and hidden
/// files and folders are left out. Throws if there is no subfolder, one has no image, an image is in none, or they are
/// the splits of a data set, such as "train" and "val".
PRIMITIV_DATA_API ImageFiles list_images(const std::string &folder);
/// The images of these subfolders alone, labelled in this order. Throws if one is named twice or has no image.
PRIMITIV_DATA_API ImageFiles list_images(const std::string &folder, const std::vector<std::string> &classes);
/// The images at any depth of a folder, sorted, without hidden files and folders. Throws if it cannot be listed.
PRIMITIV_DATA_API std::vector<std::string> find_images(const std::string &folder);

}  // namespace primitiv::data
