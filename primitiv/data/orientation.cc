#include "primitiv/data/orientation.h"

#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>

#include "primitiv/data/codecs.h"

namespace primitiv::data {
namespace {

/// EXIF data is a TIFF file: a byte order, the place of a directory, and there a count and entries of 12 bytes.
std::optional<std::size_t> exif_orientation(std::string_view exif) {
  constexpr std::size_t ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, LONG_TYPE = 4;
  while (exif.starts_with(EXIF_PREFIX)) exif.remove_prefix(EXIF_PREFIX.size());
  if (!exif.starts_with("MM") && !exif.starts_with("II")) return std::nullopt;
  const auto number = [&](std::size_t position, std::size_t size) {
    return number_at(exif, position, size, exif[0] == 'M');
  };
  const std::size_t directory = number(4, 4), end = directory + 2 + ENTRY_BYTES * number(directory, 2);
  for (std::size_t entry = directory + 2; entry < end && entry < exif.size(); entry += ENTRY_BYTES) {
    if (number(entry, 2) == ORIENTATION_TAG) return number(entry + 8, number(entry + 2, 2) == LONG_TYPE ? 4 : 2);
  }
  return std::nullopt;
}

/// XMP is XML, where the property is an attribute or an element.
std::size_t xmp_orientation(std::string_view xmp) {
  for (const std::string_view opening : {"tiff:Orientation=\"", "tiff:Orientation='", "tiff:Orientation>"}) {
    const std::size_t place = xmp.find(opening);
    if (place != std::string_view::npos) return number_at(xmp, place + opening.size(), 1) - '0';
  }
  return 1;
}

/// Takes the text up to the first `end` off, with that, and returns it without.
std::string_view take_until(char end, std::string_view &text) {
  const std::string_view part = text.substr(0, text.find(end));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

/// The text of a PNG chunk, which is unpacked only if it is needed.
struct PngText {
  /// `body` is what follows the keyword in a chunk of that type.
  static PngText parse(std::string_view type, std::string_view body) {
    const bool is_packed = type == "zTXt" || (type == "iTXt" && number_at(body, 0, 1) != 0);
    const std::size_t flag_bytes = type == "iTXt" ? 2 : type == "zTXt" ? 1 : 0;
    body.remove_prefix(std::min(flag_bytes, body.size()));
    if (type == "iTXt") {
      take_until('\0', body);  // The language.
      take_until('\0', body);  // The keyword in that language.
    }
    return {body, is_packed};
  }

  /// At most the first mebibyte, which is all that Pillow accepts.
  std::string unpacked() const {
    constexpr std::size_t MAX_BYTES = 1 << 20;
    if (!is_packed) return std::string(bytes);
    std::string text(MAX_BYTES, '\0');
    uLongf size = text.size();
    uncompress(reinterpret_cast<Bytef *>(text.data()), &size, reinterpret_cast<const Bytef *>(bytes.data()),
               bytes.size());
    text.resize(size);
    return text;
  }

  std::string_view bytes;
  bool is_packed = false;
};

/// ImageMagick writes an empty line, a name and a length, and then lines of hexadecimal digits.
std::string decode_raw_profile(std::string_view text) {
  for (int line = 0; line < 3; ++line) take_until('\n', text);
  std::string digits(text), bytes;
  std::erase_if(digits, [](char c) { return c == '\n' || c == '\r' || c == ' '; });
  for (std::size_t i = 0; i + 2 <= digits.size(); i += 2) {
    std::uint8_t byte = 0;
    std::from_chars(digits.data() + i, digits.data() + i + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

int orientation_in(std::string_view exif, std::string_view xmp) {
  const std::optional<std::size_t> in_exif = exif_orientation(exif);
  const std::size_t orientation = in_exif ? *in_exif : xmp_orientation(xmp);
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

// libpng would unpack every text, and a small file can hold gigabytes of them.
int png_orientation(std::string_view file) {
  // A chunk is a length, a type, the data and a checksum.
  constexpr std::size_t SIGNATURE_BYTES = 8, FRAME_BYTES = 12;
  PngText exif, raw_profile, xmp;
  for (std::size_t place = SIGNATURE_BYTES; place + FRAME_BYTES <= file.size();) {
    const std::string_view type = file.substr(place + 4, 4);
    std::string_view body = file.substr(place + 8, number_at(file, place, 4));
    place += FRAME_BYTES + body.size();
    if (type == "IEND") break;
    if (type == "eXIf") exif = {body};
    if (type != "tEXt" && type != "zTXt" && type != "iTXt") continue;
    const std::string_view keyword = take_until('\0', body);
    if (keyword == "exif") exif = PngText::parse(type, body);
    if (keyword == "Raw profile type exif") raw_profile = PngText::parse(type, body);
    if (keyword == "XML:com.adobe.xmp") xmp = PngText::parse(type, body);
  }
  return orientation_in(exif.bytes.empty() ? decode_raw_profile(raw_profile.unpacked()) : exif.unpacked(),
                        xmp.unpacked());
}

}  // namespace primitiv::data
