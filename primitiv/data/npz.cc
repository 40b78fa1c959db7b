// A .npz file is a zip archive of .npy files, which libzip unpacks straight into the arrays.
#include "primitiv/data/npz.h"

#include <zip.h>

#include <filesystem>

#include "primitiv/io/npy.h"

namespace primitiv::data {
namespace {

using Archive = std::unique_ptr<zip_t, void (*)(zip_t *)>;

Archive open_archive(const std::string &path) {
  const io::InputFile file(path);
  if (!file.head().starts_with("PK")) file.refuse("a .npz file");
  int code = ZIP_ER_OK;
  Archive archive(zip_open(path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive != nullptr) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t *)> freeing(&error, zip_error_fini);
  PRIMITIV_FAIL("it is cut off or damaged: {}", zip_error_strerror(&error));
}

/// The members that hold arrays, once their sizes have been found possible and allowed.
std::vector<zip_stat_t> members_of(zip_t *archive, std::size_t packed_bytes, std::size_t max_bytes) {
  std::vector<zip_stat_t> members;
  std::size_t total = 0;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t member;
    PRIMITIV_REQUIRE(zip_stat_index(archive, i, 0, &member) == 0, "{}", zip_strerror(archive));
    const std::string_view name = member.name;
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    PRIMITIV_REQUIRE(name.ends_with(".npy"), "it is a zip archive of other things than .npy files, such as {:?}", name);
    PRIMITIV_REQUIRE(member.size <= max_bytes - total,
                     "unpacked, it may take at most {} bytes (max_bytes), and has more", max_bytes);
    total += member.size;
    members.push_back(member);
  }
  PRIMITIV_REQUIRE(total / io::MAX_DEFLATE_RATIO <= packed_bytes,
                   "it is damaged: its {} bytes cannot hold the {} that it claims", packed_bytes, total);
  return members;
}

io::Array read_member(zip_t *archive, const zip_stat_t &member) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t *)> stream(zip_fopen_index(archive, member.index, 0),
                                                                  zip_fclose);
  PRIMITIV_REQUIRE(stream != nullptr, "{}", zip_strerror(archive));
  const auto fetch = [&](void *destination, std::size_t count) {
    std::size_t got = 0;
    for (zip_int64_t last = 1; got < count && last > 0; got += last) {
      last = zip_fread(stream.get(), static_cast<char *>(destination) + got, count - got);
      PRIMITIV_REQUIRE(last >= 0, "it is damaged: {}", zip_file_strerror(stream.get()));
    }
    return got;
  };
  io::InputFile file(fetch, member.size);
  io::Array array = io::parse_npy(file);
  file.expect_end();  // Only there does libzip compare the checksum.
  return array;
}

}  // namespace

std::map<std::string, io::Array> read_npz(const std::string &path, std::size_t max_bytes) {
  return io::naming_file("read", path, [&] {
    const Archive archive = open_archive(path);
    std::map<std::string, io::Array> arrays;
    for (const zip_stat_t &member : members_of(archive.get(), std::filesystem::file_size(path), max_bytes)) {
      const std::string file = member.name, name = file.substr(0, file.rfind('.'));
      PRIMITIV_REQUIRE(!arrays.contains(name), "it has two arrays named {:?}", name);
      arrays[name] = io::naming_file("unpack", name, [&] { return read_member(archive.get(), member); });
    }
    return arrays;
  });
}

}  // namespace primitiv::data
