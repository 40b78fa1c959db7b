// JPEG files, through TurboJPEG.
#include <turbojpeg.h>

#include <algorithm>
#include <memory>

#include "primitiv/base/require.h"
#include "primitiv/data/codecs.h"

namespace primitiv::data {
namespace {

using namespace std::string_view_literals;

/// Looks through the segments before the pixels. Each is 0xff, a marker, and a length that counts itself.
int orientation_of(std::string_view file) {
  constexpr std::size_t FILL = 0xffff, APP1 = 0xffe1, START_OF_SCAN = 0xffda;
  constexpr std::string_view EXIF = "Exif\0\0"sv;
  for (std::size_t place = 2; place + 4 <= file.size();) {
    const std::size_t marker = number_at(file, place, 2), length = number_at(file, place + 2, 2);
    if (marker == START_OF_SCAN) break;
    if (marker == FILL || marker >> 8 != 0xff) {
      ++place;
      continue;
    }
    const std::string_view body = file.substr(place + 4, std::max<std::size_t>(length, 2) - 2);
    if (marker == APP1 && body.starts_with(EXIF)) return exif_orientation(body.substr(EXIF.size()));
    place += 2 + length;
  }
  return 1;
}

/// Whether the decoder has only warned of a flaw that cameras and editors leave in whole pictures. It reports no more
/// than its first warning, so the file must also be seen to end.
bool is_harmless(tjhandle decoder, std::string_view file) {
  constexpr std::string_view FLAWS[] = {"extraneous bytes before marker", "unknown JFIF revision",
                                        "Invalid SOS parameters", "Unknown Adobe color transform"};
  const std::string_view message = tjGetErrorStr2(decoder);
  return tjGetErrorCode(decoder) == TJERR_WARNING && file.find("\xff\xd9", file.rfind("\xff\xda")) != file.npos &&
         std::ranges::any_of(FLAWS, [&](std::string_view flaw) { return message.find(flaw) != message.npos; });
}

/// The inks are stored inverted, as Photoshop writes them.
void cmyk_to_rgba(std::vector<std::uint8_t> &pixels) {
  for (std::size_t i = 0; i < pixels.size(); i += 4) {
    for (const std::size_t ink : {0, 1, 2}) pixels[i + ink] = (pixels[i + ink] * pixels[i + 3] + 127) / 255;
    pixels[i + 3] = 255;
  }
}

}  // namespace

Decoded decode_jpeg(std::string_view file, std::uint32_t max_pixels) {
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  if (decoder == nullptr) throw std::bad_alloc();
  const auto check = [&](int status) {
    PRIMITIV_REQUIRE(status == 0 || is_harmless(decoder.get(), file), "it is a damaged or unsupported JPEG file: {}",
                     tjGetErrorStr2(decoder.get()));
  };
  const auto *bytes = reinterpret_cast<const unsigned char *>(file.data());
  int width = 0, height = 0, subsampling = 0, colours = 0;
  // This call also fails for unusual subsampling, which the next one decodes.
  const int status = tjDecompressHeader3(decoder.get(), bytes, file.size(), &width, &height, &subsampling, &colours);
  if (width <= 0 || height <= 0) {
    check(status);
    PRIMITIV_FAIL("it is a damaged JPEG file: it has no picture");
  }
  Decoded image(width, height, max_pixels);
  const bool has_inks = colours == TJCS_CMYK || colours == TJCS_YCCK;
  check(tjDecompress2(decoder.get(), bytes, file.size(), image.rgba.data(), width, 0, height,
                      has_inks ? TJPF_CMYK : TJPF_RGBA, TJFLAG_LIMITSCANS));
  if (has_inks) cmyk_to_rgba(image.rgba);
  image.orientation = orientation_of(file);
  return image;
}

}  // namespace primitiv::data
