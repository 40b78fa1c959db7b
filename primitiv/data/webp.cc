// WebP files, through libwebp.
#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "primitiv/base/require.h"
#include "primitiv/data/codecs.h"
#include "primitiv/data/orientation.h"

namespace primitiv::data {
namespace {

/// Empty if the file has none of that type.
std::string_view chunk_of(const WebPDemuxer *container, const char *type) {
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(container, type, 1, &found) == 0) return {};
  const std::string_view chunk(reinterpret_cast<const char *>(found.chunk.bytes), found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return chunk;
}

}  // namespace

Decoded decode_webp(std::string_view file, std::uint32_t max_pixels) {
  const WebPData bytes = {reinterpret_cast<const std::uint8_t *>(file.data()), file.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer *)> container(WebPDemux(&bytes), WebPDemuxDelete);
  WebPIterator frame;
  PRIMITIV_REQUIRE(container != nullptr && WebPDemuxGetFrame(container.get(), 1, &frame) != 0,
                   "it is a damaged WebP file: its chunks are cut off or malformed");
  const std::unique_ptr<WebPIterator, void (*)(WebPIterator *)> releasing(&frame, WebPDemuxReleaseIterator);
  Decoded image(WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_WIDTH),
                WebPDemuxGetI(container.get(), WEBP_FF_CANVAS_HEIGHT), max_pixels);

  // A frame of an animation may cover only a part of the transparent canvas. WebPDemux has checked that it lies within.
  const std::size_t stride = std::size_t{4} * image.width, start = frame.y_offset * stride + 4 * frame.x_offset;
  PRIMITIV_REQUIRE(WebPDecodeRGBAInto(frame.fragment.bytes, frame.fragment.size, &image.rgba[start],
                                      image.rgba.size() - start, static_cast<int>(stride)) != nullptr,
                   "it is a damaged WebP file: its pixels cannot be decoded");
  image.has_alpha = frame.has_alpha != 0 || std::size_t{4} * frame.width * frame.height < image.rgba.size();
  image.orientation = orientation_in(chunk_of(container.get(), "EXIF"), chunk_of(container.get(), "XMP "));
  return image;
}

}  // namespace primitiv::data
