// JPEG files, through libjpeg-turbo. Its TurboJPEG interface will not do: it reports only the first warning, so a
// harmless one hides missing data.
#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>

// It needs FILE and size_t to be declared first.
#include <jpeglib.h>
// Its codes depend on the configuration that jpeglib.h includes.
#include <jerror.h>

#include "primitiv/base/require.h"
#include "primitiv/data/codecs.h"
#include "primitiv/data/orientation.h"

namespace primitiv::data {
namespace {

using namespace std::string_view_literals;

/// Each scan is a pass over the whole image, however few bytes it has. Encoders write about ten.
constexpr int MAX_SCANS = 500;
constexpr int APP1 = JPEG_APP0 + 1;

/// The inks are stored inverted, as Photoshop writes them.
void cmyk_to_rgba(std::vector<std::uint8_t> &pixels) {
  for (std::size_t i = 0; i < pixels.size(); i += 4) {
    for (const std::size_t ink : {0, 1, 2}) pixels[i + ink] = (pixels[i + ink] * pixels[i + 3] + 127) / 255;
    pixels[i + 3] = 255;
  }
}

class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = fail;
    errors_.emit_message = judge_warning;
    progress_.progress_monitor = limit_scans;
  }
  JpegReader(const JpegReader &) = delete;
  JpegReader &operator=(const JpegReader &) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  /// Reading stops with the last row, so nothing after it matters, such as the video that a phone appends.
  Decoded decode(std::string_view file, std::uint32_t max_pixels) {
    require([&] { read_header(file); });
    Decoded image(jpeg_.image_width, jpeg_.image_height, max_pixels);
    const bool has_inks = jpeg_.out_color_space == JCS_CMYK;
    if (!has_inks) jpeg_.out_color_space = JCS_EXT_RGBA;
    require([&] { jpeg_start_decompress(&jpeg_); });
    PRIMITIV_REQUIRE(has_all_scans(), "it is a damaged JPEG file: some of its scans are missing");

    std::vector<JSAMPROW> rows(image.height);
    for (std::size_t y = 0; y < rows.size(); ++y) rows[y] = &image.rgba[4 * y * image.width];
    while (jpeg_.output_scanline < image.height)
      require([&] { jpeg_read_scanlines(&jpeg_, &rows[jpeg_.output_scanline], image.height - jpeg_.output_scanline); });
    if (has_inks) cmyk_to_rgba(image.rgba);
    image.orientation = orientation_in(segment(EXIF_PREFIX), segment("http://ns.adobe.com/xap/1.0/\0"sv));
    return image;
  }

 private:
  void read_header(std::string_view file) {
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char *>(file.data()), file.size());
    jpeg_save_markers(&jpeg_, APP1, 0xffff);
    jpeg_read_header(&jpeg_, TRUE);
  }

  /// A file that ends between two scans draws no warning. A component gets its table with its first scan, and
  /// `coef_bits` of a progressive file counts the bits that each coefficient still lacks.
  bool has_all_scans() const {
    for (int i = 0; i < jpeg_.num_components; ++i) {
      if (jpeg_.comp_info[i].quant_table == nullptr) return false;
      if (jpeg_.coef_bits != nullptr && std::ranges::count(jpeg_.coef_bits[i], 0) != DCTSIZE2) return false;
    }
    return true;
  }

  /// The first APP1 segment that begins with `prefix`, or nothing.
  std::string_view segment(std::string_view prefix) const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view body(reinterpret_cast<const char *>(marker->data), marker->data_length);
      if (body.starts_with(prefix)) return body;
    }
    return {};
  }

  /// A failure jumps out of `calls`, so they must hold nothing that has a destructor.
  template <typename Calls>
  void require(const Calls &calls) {
    if (setjmp(on_failure_) != 0) PRIMITIV_FAIL("it is a damaged or unsupported JPEG file: {}", message_.data());
    calls();
  }

  static JpegReader &reader_of(j_common_ptr jpeg) { return *static_cast<JpegReader *>(jpeg->client_data); }

  static void fail(j_common_ptr jpeg) {
    JpegReader &reader = reader_of(jpeg);
    if (reader.is_at_end_) jpeg->err->msg_code = JWRN_JPEG_EOF;
    jpeg->err->format_message(jpeg, reader.message_.data());
    std::longjmp(reader.on_failure_, 1);
  }

  /// Fails on every warning but those of the flaws that cameras and editors leave in whole pictures.
  static void judge_warning(j_common_ptr jpeg, int level) {
    constexpr int HARMLESS[] = {JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_NOT_SEQUENTIAL, JWRN_ADOBE_XFORM};
    const bool is_warning = level < 0;
    if (!is_warning || std::ranges::count(HARMLESS, jpeg->err->msg_code) > 0) return;
    // The end marker alone may be missing. If pixels are too, the Huffman decoder warns again; the arithmetic one does
    // not.
    JpegReader &reader = reader_of(jpeg);
    if (jpeg->err->msg_code != JWRN_JPEG_EOF || reader.jpeg_.arith_code != 0) fail(jpeg);
    reader.is_at_end_ = true;
  }

  static void limit_scans(j_common_ptr jpeg) {
    JpegReader &reader = reader_of(jpeg);
    if (reader.jpeg_.input_scan_number <= MAX_SCANS) return;
    std::snprintf(reader.message_.data(), reader.message_.size(), "it has more than %d scans", MAX_SCANS);
    std::longjmp(reader.on_failure_, 1);
  }

  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf on_failure_ = {};
  std::array<char, JMSG_LENGTH_MAX> message_ = {};
  bool is_at_end_ = false;
};

}  // namespace

Decoded decode_jpeg(std::string_view file, std::uint32_t max_pixels) { return JpegReader().decode(file, max_pixels); }

}  // namespace primitiv::data
