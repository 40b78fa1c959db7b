// JPEG, PNG and WebP files, and the EXIF and XMP data in them.
#include "primitiv/data/image.h"
#include "primitiv/data/orientation.h"
#include "test/fuzz/harness.h"

void primitiv::fuzz::try_input(std::string_view input) {
  const int orientation = data::orientation_in(input, input);
  expect(orientation >= 1 && orientation <= 8, "there are eight orientations");
  data::Image image;
  if (!succeeds([&] { image = data::read_image(write_file(scratch("input"), input), {.max_pixels = 1 << 16}); }))
    return;
  expect(!image.pixels.empty() && image.pixels.size() == std::size_t{3} * image.width * image.height, "it is whole");
}
