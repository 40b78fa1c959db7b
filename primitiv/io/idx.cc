// IDX files: two zero bytes, a type, the number of axes, their sizes and the elements, all big-endian.
#include <filesystem>

#include "primitiv/io/input_file.h"

namespace primitiv::io {

namespace {

std::string find_file(const std::string &folder, const std::string &stem, int axes) {
  const auto spelled = [&](char separator, const char *suffix) {
    return (std::filesystem::path(folder) / fmt::format("{}{}idx{}-ubyte{}", stem, separator, axes, suffix)).string();
  };
  for (const char *suffix : {"", ".gz"}) {
    for (const char separator : {'-', '.'}) {
      std::error_code unreachable;
      if (std::filesystem::is_regular_file(spelled(separator, suffix), unreachable)) return spelled(separator, suffix);
    }
  }
  PRIMITIV_FAIL("cannot read \"{}\": the file is missing, as is \"{}\", with or without .gz", spelled('-', ""),
                spelled('.', ""));
}

Array read_bytes_with_axes(const std::string &path, std::size_t axes, const char *contents) {
  Array array = read_idx(path);
  PRIMITIV_REQUIRE(array.type == ElementType::U8 && array.shape.size() == axes,
                   "cannot read \"{}\": {} must be U8 on {} axes (magic number {}), got {} with the shape {}", path,
                   contents, axes, 0x800 + axes, info(array.type).name, to_string(array.shape));
  PRIMITIV_REQUIRE(!array.bytes.empty(), "cannot read \"{}\": it holds no {}", path, contents);
  return array;
}

LabelledImages read_part(const std::string &folder, const std::string &part, const Array *images_to_match) {
  const std::string images_path = find_file(folder, part + "-images", 3);
  const std::string labels_path = find_file(folder, part + "-labels", 1);
  LabelledImages result = {read_bytes_with_axes(images_path, 3, "images"),
                           read_bytes_with_axes(labels_path, 1, "labels").to_ids()};
  const Sizes &shape = result.images.shape;
  PRIMITIV_REQUIRE(shape[0] == result.labels.size(), "cannot read \"{}\": it has {} labels for the {} images of \"{}\"",
                   labels_path, result.labels.size(), shape[0], images_path);
  const Sizes &wanted = images_to_match != nullptr ? images_to_match->shape : shape;
  PRIMITIV_REQUIRE(shape[1] == wanted[1] && shape[2] == wanted[2],
                   "cannot read \"{}\": its images are {}x{}, but those for training are {}x{}", images_path, shape[1],
                   shape[2], wanted[1], wanted[2]);
  return result;
}

}  // namespace

Array read_idx(const std::string &path) {
  return naming_file("read", path, [&] {
    InputFile file(path, InputFile::Gzip::UNPACK);
    const std::uint64_t magic = file.read_unsigned(4, std::endian::big);
    const TypeInfo *type = magic >> 16 == 0 ? find_type(&TypeInfo::idx_code, magic >> 8) : nullptr;
    if (type == nullptr) file.refuse("an IDX file");
    Array array = {type->type, Sizes(magic & 0xff), {}};
    for (std::size_t &size : array.shape) size = file.read_unsigned(4, std::endian::big);
    array.bytes = file.read(byte_count(array));
    file.expect_end();
    swap_byte_order(array);
    return array;
  });
}

MnistData read_mnist(const std::string &folder) {
  MnistData data;
  data.train = read_part(folder, "train", nullptr);
  data.test = read_part(folder, "t10k", &data.train.images);
  return data;
}

}  // namespace primitiv::io
