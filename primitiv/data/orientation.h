// Which way up an image is, from the metadata of its file, as Pillow reads it. Damaged metadata counts as absent.
#pragma once

#include <string_view>

namespace primitiv::data {

inline constexpr std::string_view EXIF_PREFIX("Exif\0\0", 6);

/// The orientation from 1 to 8 that the EXIF data gives, or else the XMP packet, or else 1. Either may be empty.
int orientation_in(std::string_view exif, std::string_view xmp);
/// The same for a PNG file, whose eXIf chunk or text chunks hold the two.
int png_orientation(std::string_view file);

}  // namespace primitiv::data
