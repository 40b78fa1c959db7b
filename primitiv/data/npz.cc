// A .npz file is a zip archive of .npy files, which libzip unpacks straight into the arrays.
#include "primitiv/data/npz.h"

#include <fmt/ranges.h>
#include <zip.h>

#include <algorithm>
#include <filesystem>
#include <utility>
#include <variant>

#include "primitiv/base/log.h"
#include "primitiv/io/npy.h"

namespace primitiv::data {
namespace {

constexpr std::size_t SKIPPED_BLOCK_BYTES = 1 << 16, LISTED_NAMES = 50;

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

/// The files of the archive, once their sizes have been found possible and allowed.
std::vector<zip_stat_t> members_of(zip_t *archive, std::size_t packed_bytes, std::size_t max_bytes) {
  std::vector<zip_stat_t> members;
  std::size_t total = 0;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t member;
    PRIMITIV_REQUIRE(zip_stat_index(archive, i, 0, &member) == 0, "{}", zip_strerror(archive));
    const std::string_view name = member.name;
    if (name.ends_with('/') || name.starts_with("__MACOSX/")) continue;
    PRIMITIV_REQUIRE(member.size <= max_bytes - total,
                     "unpacked, it may take at most {} bytes (max_bytes), and has more", max_bytes);
    total += member.size;
    members.push_back(member);
  }
  const auto is_npy = [](const zip_stat_t &member) { return std::string_view(member.name).ends_with(".npy"); };
  PRIMITIV_REQUIRE(members.empty() || std::ranges::any_of(members, is_npy),
                   "it is a zip archive of other things than .npy files, such as {:?}", members[0].name);
  PRIMITIV_REQUIRE(total / io::MAX_DEFLATE_RATIO <= packed_bytes,
                   "it is damaged: its {} bytes cannot hold the {} that it claims", packed_bytes, total);
  return members;
}

/// The array, or the cause for which it is left out.
std::variant<io::Array, std::string> read_member(zip_t *archive, const zip_stat_t &member) {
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
  std::variant<io::Array, std::string> result;
  try {
    result = io::parse_npy(file);
  } catch (const io::UnsupportedElements &error) {
    result = detail::message_of(error);
    // The checksum tells an unusual type from a damaged header.
    while (file.position() < member.size)
      file.read(std::min<std::size_t>(member.size - file.position(), SKIPPED_BLOCK_BYTES));
  }
  file.expect_end();  // Only there does libzip compare the checksum.
  return result;
}

}  // namespace

const io::Array &NpzArrays::at(const std::string &name) const {
  if (const auto found = find(name); found != end()) return found->second;
  PRIMITIV_REQUIRE(!left_out_.contains(name), "cannot read {:?} from \"{}\": {}", name, path_, left_out_.at(name));
  std::vector<std::string> names;
  for (auto entry = begin(); entry != end() && names.size() < LISTED_NAMES; ++entry) names.push_back(entry->first);
  PRIMITIV_FAIL("cannot read {:?} from \"{}\": it has no such array; it has {}", name, path_, names);
}

io::Array &NpzArrays::at(const std::string &name) { return const_cast<io::Array &>(std::as_const(*this).at(name)); }

NpzArrays read_npz(const std::string &path, std::size_t max_bytes) {
  NpzArrays arrays;
  arrays.path_ = path;
  auto &left_out = arrays.left_out_;
  io::naming_file("read", path, [&] {
    const Archive archive = open_archive(path);
    for (const zip_stat_t &member : members_of(archive.get(), std::filesystem::file_size(path), max_bytes)) {
      const std::string file = member.name, name = file.substr(0, file.rfind('.'));
      if (!file.ends_with(".npy")) {
        left_out[file] = "it is not a .npy file";
        continue;
      }
      PRIMITIV_REQUIRE(!arrays.contains(name), "it has two arrays named {:?}", name);
      auto result = io::naming_file("unpack", name, [&] { return read_member(archive.get(), member); });
      if (auto *array = std::get_if<io::Array>(&result)) {
        arrays[name] = std::move(*array);
      } else {
        left_out[name] = std::get<std::string>(result);
      }
    }
    PRIMITIV_REQUIRE(!arrays.empty() || left_out.empty(), "none of its arrays can be read; as for {:?}, {}",
                     left_out.begin()->first, left_out.begin()->second);
  });
  for (const auto &[name, cause] : left_out)
    PRIMITIV_LOG(WARN, "read_npz: \"{}\" in \"{}\" is left out: {}", name, path, cause);
  return arrays;
}

}  // namespace primitiv::data
