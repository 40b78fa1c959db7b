// PNG files, through libpng. Its simplified interface will not do: it applies a file's gamma, which PyTorch's readers
// do not, and it garbles interlaced files of 16 bits.
#include <png.h>

#include <algorithm>
#include <array>

#include "primitiv/base/require.h"
#include "primitiv/data/codecs.h"
#include "primitiv/data/orientation.h"

namespace primitiv::data {
namespace {

class PngReader {
 public:
  explicit PngReader(std::string_view file) : rest_(file) {
    if (info_ != nullptr) return;
    png_destroy_read_struct(&png_, nullptr, nullptr);
    throw std::bad_alloc();
  }
  PngReader(const PngReader &) = delete;
  PngReader &operator=(const PngReader &) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Decoded decode(std::uint32_t max_pixels) {
    require([&] { read_header(); });
    Decoded image(png_get_image_width(png_, info_), png_get_image_height(png_, info_), max_pixels);
    require([&] { read_pixels(image); });
    return image;
  }

 private:
  void read_header() {
    png_set_read_fn(png_, this, fetch);
    // Texts and colour profiles stay packed.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
  }

  void read_pixels(Decoded &image) {
    image.has_alpha =
        (png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png_, info_, PNG_INFO_tRNS) != 0;
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, 255, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (std::size_t y = 0; y < image.height; ++y) png_read_row(png_, &image.rgba[4 * y * image.width], nullptr);
    }
  }

  /// A failure jumps out of `calls`, so they must hold nothing that has a destructor.
  template <typename Calls>
  void require(const Calls &calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) PRIMITIV_FAIL("it is a damaged PNG file: {}", message_.data());
    calls();
  }

  static void fetch(png_structp png, png_bytep destination, std::size_t count) {
    std::string_view &rest = static_cast<PngReader *>(png_get_io_ptr(png))->rest_;
    // libpng would take memory for any length that a chunk claims.
    const std::size_t claimed = (png_get_io_state(png) & PNG_IO_CHUNK_HDR) != 0 ? number_at(rest, 0, 4) : 0;
    if (std::max(count, claimed) > rest.size()) png_error(png, "it is cut off");
    std::copy_n(rest.data(), count, destination);
    rest.remove_prefix(count);
  }
  static void fail(png_structp png, png_const_charp message) {
    auto &kept = static_cast<PngReader *>(png_get_error_ptr(png))->message_;
    std::string_view(message).copy(kept.data(), kept.size() - 1);
    png_longjmp(png, 1);
  }
  static void ignore(png_structp /*png*/, png_const_charp /*warning*/) {}

  std::string_view rest_;
  std::array<char, 200> message_ = {};
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, fail, ignore);
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

Decoded decode_png(std::string_view file, std::uint32_t max_pixels) {
  Decoded image = PngReader(file).decode(max_pixels);
  image.orientation = png_orientation(file);
  return image;
}

}  // namespace primitiv::data
