// Safetensors: the length of a JSON header in 8 bytes, the header, and the arrays that it describes, with no gaps.
#include "primitiv/io/safetensors.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "primitiv/io/output_file.h"

namespace primitiv::io {

namespace {

using Json = nlohmann::json;
using Arrays = std::map<std::string, Array>;

constexpr std::size_t MAX_HEADER_BYTES = std::size_t{16} << 20;
constexpr int MAX_NESTING = 3;
constexpr std::size_t LENGTH_BYTES = 8;

constexpr const char *METADATA = "__metadata__";
constexpr const char *VERSION = "primitiv.version", *CONTENTS = "primitiv.contents", *CHECKSUM = "primitiv.crc32";
constexpr const char *CURRENT_VERSION = "1";

/// Covers what the file means, not how it is laid out, so another program may rewrite it. docs/files.md defines it.
std::string checksum(const Arrays &arrays, const std::string &contents) {
  uLong crc = 0;
  const auto add = [&](std::span<const std::uint8_t> bytes) {
    if (!bytes.empty()) crc = crc32_z(crc, bytes.data(), bytes.size());
  };
  add(bytes_of(contents + '\n'));
  for (const auto &[key, array] : arrays) {
    add(bytes_of(fmt::format("{}\n{}\n{}\n", key, info(array.type).name, to_string(array.shape))));
    add(array.bytes);
  }
  return fmt::format("{:08x}", crc);
}

void check_header_length(std::size_t length) {
  PRIMITIV_REQUIRE(length <= MAX_HEADER_BYTES, "its header may take at most {} bytes, got {}", MAX_HEADER_BYTES,
                   length);
}

/// The parser has no limit of its own, and would build every level.
void check_nesting(std::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char c = json[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string) depth += (c == '{' || c == '[') - (c == '}' || c == ']');
    PRIMITIV_REQUIRE(depth <= MAX_NESTING, "its header may be nested at most {} deep", MAX_NESTING);
  }
}

Json read_header(InputFile &file) {
  if (!is_safetensors(file)) file.refuse("a safetensors file");
  const std::size_t length = file.read_unsigned(LENGTH_BYTES, std::endian::little);
  check_header_length(length);
  const std::string text = file.read_text(length);
  check_nesting(text);
  Json header = Json::parse(text, nullptr, false);
  PRIMITIV_REQUIRE(header.is_object(), "its header is damaged: it is not valid JSON");
  return header;
}

Sizes sizes_in(const Json &entry, const char *field, const std::string &key) {
  const auto list = entry.find(field);
  PRIMITIV_REQUIRE(list != entry.end() && list->is_array() &&
                       std::all_of(list->begin(), list->end(), [](const Json &n) { return n.is_number_unsigned(); }),
                   "its header is damaged: the {} of {:?} must be a list of whole numbers", field, key);
  return list->get<Sizes>();
}

/// Empty if there is no such string.
std::string text_in(const Json &entry, const char *field) {
  const auto text = entry.find(field);
  return text != entry.end() && text->is_string() ? text->get<std::string>() : "";
}

/// An array whose bytes are yet to be read, from `begin` to `end` of the data.
struct Placement {
  std::size_t begin, end;
  Arrays::iterator entry;
};

Placement declare_array(Arrays &arrays, const std::string &key, const Json &entry) {
  const std::string dtype = text_in(entry, "dtype");
  const TypeInfo *type = find_type(&TypeInfo::name, dtype);
  PRIMITIV_REQUIRE(type != nullptr, "{:?} has the unsupported dtype {:?}", key, dtype);
  const Array array = {type->type, sizes_in(entry, "shape", key), {}};
  const Sizes offsets = sizes_in(entry, "data_offsets", key);
  PRIMITIV_REQUIRE(offsets.size() == 2 && offsets[0] <= offsets[1] && offsets[1] - offsets[0] == byte_count(array),
                   "its header is damaged: the data_offsets of {:?} must span the {} bytes of its shape {}", key,
                   byte_count(array), to_string(array.shape));
  return {offsets[0], offsets[1], arrays.emplace(key, array).first};
}

}  // namespace

bool is_safetensors(const InputFile &file) {
  return file.head().size() > LENGTH_BYTES && file.head()[LENGTH_BYTES] == '{';
}

bool is_json_text(const std::string &text) {
  try {
    return !Json(text).dump().empty();
  } catch (const Json::type_error &) {
    return false;
  }
}

Safetensors parse_safetensors(InputFile &file) {
  const Json header = read_header(file);
  const Json metadata = header.value(METADATA, Json());
  const bool ours = metadata.contains(VERSION) || metadata.contains(CHECKSUM);
  PRIMITIV_REQUIRE(!ours || text_in(metadata, VERSION) == CURRENT_VERSION,
                   "its format version is {:?}, and this primitiv reads version {}", text_in(metadata, VERSION),
                   CURRENT_VERSION);

  Safetensors result = {{}, text_in(metadata, CONTENTS)};
  std::vector<Placement> placements;
  for (auto entry = header.begin(); entry != header.end(); ++entry) {
    if (entry.key() != METADATA) placements.push_back(declare_array(result.arrays, entry.key(), *entry));
  }
  std::ranges::sort(placements, {}, [](const Placement &p) { return std::pair(p.begin, p.end); });
  std::size_t position = 0;
  for (const auto &[begin, end, entry] : placements) {
    PRIMITIV_REQUIRE(begin == position, "its header is damaged: the data of {:?} must start at {}, got {}",
                     entry->first, position, begin);
    entry->second.bytes = file.read(end - begin);
    position = end;
  }
  file.expect_end();
  PRIMITIV_REQUIRE(!ours || text_in(metadata, CHECKSUM) == checksum(result.arrays, result.contents),
                   "its checksum does not match: it is damaged, or was edited and kept its old metadata");
  return result;
}

void store_safetensors(const std::string &path, const Arrays &arrays, const std::string &contents) {
  std::vector<const Arrays::value_type *> entries;
  for (const auto &entry : arrays) {
    PRIMITIV_REQUIRE(entry.first != METADATA && is_json_text(entry.first),
                     "a name must be UTF-8 and other than {}, got {:?}", METADATA, entry.first);
    check_bytes(entry.second);
    entries.push_back(&entry);
  }
  // With the widest types first, every array is aligned for readers that map the file.
  std::ranges::stable_sort(entries, std::greater(), [](const auto *entry) { return info(entry->second.type).size; });

  Json header;
  header[METADATA] = {{VERSION, CURRENT_VERSION}, {CONTENTS, contents}, {CHECKSUM, checksum(arrays, contents)}};
  std::vector<std::span<const std::uint8_t>> pieces;
  std::size_t position = 0;
  for (const auto *entry : entries) {
    const auto &[key, array] = *entry;
    header[key] = {{"dtype", info(array.type).name},
                   {"shape", array.shape},
                   {"data_offsets", Sizes{position, position + array.bytes.size()}}};
    position += array.bytes.size();
    pieces.emplace_back(array.bytes);
  }
  std::string text = header.dump();
  while (text.size() % LENGTH_BYTES != 0) text += ' ';
  const std::uint64_t length = text.size();
  check_header_length(length);
  pieces.insert(pieces.begin(), {bytes_of<std::uint64_t>({&length, 1}), bytes_of(text)});
  write_atomically(path, pieces);
}

Arrays read_safetensors(const std::string &path) {
  return naming_file("read", path, [&] {
    InputFile file(path);
    return parse_safetensors(file).arrays;
  });
}

void write_safetensors(const std::string &path, const Arrays &arrays) {
  naming_file("write", path, [&] { store_safetensors(path, arrays, ""); });
}

}  // namespace primitiv::io
