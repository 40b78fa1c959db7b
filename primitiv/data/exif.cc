// EXIF data is a TIFF file: a byte order, the place of a directory, and there a count and entries of 12 bytes.
#include "primitiv/data/codecs.h"

namespace primitiv::data {

int exif_orientation(std::string_view exif) {
  constexpr std::size_t ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, LONG_TYPE = 4;
  if (!exif.starts_with("MM") && !exif.starts_with("II")) return 1;
  const auto number = [&](std::size_t position, std::size_t size) {
    return number_at(exif, position, size, exif[0] == 'M');
  };
  const std::size_t directory = number(4, 4), end = directory + 2 + ENTRY_BYTES * number(directory, 2);
  for (std::size_t entry = directory + 2; entry < end && entry < exif.size(); entry += ENTRY_BYTES) {
    if (number(entry, 2) != ORIENTATION_TAG) continue;
    const std::size_t orientation = number(entry + 8, number(entry + 2, 2) == LONG_TYPE ? 4 : 2);
    return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
  }
  return 1;
}

}  // namespace primitiv::data
