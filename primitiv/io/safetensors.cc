// Safetensors: the length of a JSON header in 8 bytes, the header, and the arrays that it describes, with no gaps.
#include "primitiv/io/safetensors.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

namespace primitiv::io {

namespace {

using Json = nlohmann::json;
using Arrays = std::map<std::string, Array>;

constexpr std::size_t MAX_HEADER_BYTES = std::size_t{16} << 20;
constexpr int MAX_NESTING = 3;
constexpr std::size_t LENGTH_BYTES = 8, MAX_NUMBER_BYTES = 64;
constexpr std::size_t BLOCK_BYTES = 1 << 20;

constexpr const char *METADATA = "__metadata__";
constexpr const char *VERSION = "primitiv.version", *CONTENTS = "primitiv.contents", *CHECKSUM = "primitiv.crc32";
constexpr const char *CURRENT_VERSION = "1", *FORMAT = "format", *PYTORCH_FORMAT = "pt";
/// An array's key follows each of these.
constexpr std::string_view LORA_ALPHA = "primitiv.lora_alpha.", LAYOUT = "primitiv.layout.";

/// Hands the bytes of the array with that key to a sink.
using Supply = std::function<void(const std::string &key, const Sink &)>;

Supply supply_of(const Arrays &arrays) {
  return [&arrays](const std::string &key, const Sink &sink) { sink(arrays.at(key).bytes); };
}

/// Covers what the file means, not how it is laid out, so another program may rewrite it.
/// docs/guide/files.md defines it.
std::string checksum(const Arrays &arrays, const std::string &contents, const Supply &supply) {
  uLong crc = 0;
  const Sink add = [&](std::span<const std::uint8_t> bytes) {
    if (!bytes.empty()) crc = crc32_z(crc, bytes.data(), bytes.size());
  };
  add(bytes_of(contents + '\n'));
  for (const auto &[key, array] : arrays) {
    add(bytes_of(fmt::format("{}\n{}\n{}\n", key, info(array.type).name, to_string(array.shape))));
    supply(key, add);
  }
  return fmt::format("{:08x}", crc);
}

void check_header_length(std::size_t length) {
  PRIMITIV_REQUIRE(length <= MAX_HEADER_BYTES, "its header may take at most {} bytes, got {}", MAX_HEADER_BYTES,
                   length);
}

struct Declaration {
  std::optional<std::string> dtype;
  std::optional<Sizes> shape, offsets;
};

struct Header {
  std::map<std::string, Declaration> arrays;
  std::map<std::string, std::string> metadata;  ///< Only primitiv's, and the format. What is no string is empty.
};

/// Takes the parser's events. A tree of the whole header would be twenty times its size, and needs memory even to be
/// destroyed, so that running out would end the process.
class HeaderReader : public nlohmann::json_sax<Json> {
 public:
  explicit HeaderReader(Header &header) : header_(header) {}

  bool start_object(std::size_t) override { return descend(); }
  bool start_array(std::size_t) override {
    if (depth_ == 2 && array_ != nullptr && (field_ == "shape" || field_ == "data_offsets")) {
      list_ = &(field_ == "shape" ? array_->shape : array_->offsets).emplace();
    }
    return descend();
  }
  bool end_object() override {
    if (--depth_ == 0) finish_entry();
    return true;
  }
  bool end_array() override {
    list_ = nullptr;
    --depth_;
    return true;
  }

  bool key(std::string &name) override {
    if (depth_ == 1) {
      finish_entry();
      key_ = name;
      field_.clear();
      array_ = name == METADATA ? nullptr : &(header_.arrays[name] = {});
    } else if (depth_ == 2) {
      field_ = name;
      if (is_our_metadata()) header_.metadata[field_].clear();
    }
    return true;
  }
  bool string(std::string &text) override {
    if (depth_ == 2 && is_our_metadata()) header_.metadata[field_] = text;
    if (depth_ == 2 && array_ != nullptr && field_ == "dtype") array_->dtype = text;
    return no_size();
  }
  bool number_unsigned(std::uint64_t number) override {
    if (list_ == nullptr) return true;
    PRIMITIV_REQUIRE(list_->size() < MAX_AXES, "an array may have at most {} axes, and the {} of {:?} has more",
                     MAX_AXES, field_, key_);
    list_->push_back(number);
    return true;
  }
  bool null() override { return no_size(); }
  bool boolean(bool) override { return no_size(); }
  bool number_integer(std::int64_t) override { return no_size(); }
  bool number_float(double, const std::string &) override { return no_size(); }
  bool binary(Json::binary_t &) override { return no_size(); }
  bool parse_error(std::size_t, const std::string &, const Json::exception &) override { return false; }

 private:
  bool descend() {
    PRIMITIV_REQUIRE(++depth_ <= MAX_NESTING, "its header may be nested at most {} deep", MAX_NESTING);
    return true;
  }
  bool no_size() const {
    PRIMITIV_REQUIRE(list_ == nullptr, "its header is damaged: the {} of {:?} must be a list of whole numbers", field_,
                     key_);
    return true;
  }
  bool is_our_metadata() const { return array_ == nullptr && (field_.starts_with("primitiv.") || field_ == FORMAT); }
  void finish_entry() const {
    PRIMITIV_REQUIRE(array_ == nullptr || (array_->dtype && array_->shape && array_->offsets),
                     "its header is damaged: {:?} needs a dtype, and lists for its shape and data_offsets", key_);
  }

  Header &header_;
  int depth_ = 0;
  std::string key_, field_;
  Declaration *array_ = nullptr;  ///< Null within the metadata.
  Sizes *list_ = nullptr;         ///< The one being read.
};

Header read_header(InputFile &file) {
  if (!is_safetensors(file)) file.refuse("a safetensors file");
  const std::size_t length = file.read_unsigned(LENGTH_BYTES, std::endian::little);
  check_header_length(length);
  Header header;
  HeaderReader reader(header);
  PRIMITIV_REQUIRE(Json::sax_parse(file.read(length), &reader), "its header is damaged: it is not valid JSON");
  return header;
}

/// An array whose bytes are yet to be read, from `begin` to `end` of the data.
struct Placement {
  std::size_t begin, end;
  Arrays::iterator entry;
};

Placement declare_array(Arrays &arrays, const std::string &key, const Declaration &declared) {
  const TypeInfo *type = find_type(&TypeInfo::name, *declared.dtype);
  PRIMITIV_REQUIRE(type != nullptr, "{:?} has the unsupported dtype {:?}", key, *declared.dtype);
  const Array array = {type->type, *declared.shape, {}};
  const Sizes &offsets = *declared.offsets;
  PRIMITIV_REQUIRE(offsets.size() == 2 && offsets[0] <= offsets[1] && offsets[1] - offsets[0] == byte_count(array),
                   "its header is damaged: the data_offsets of {:?} must span the {} bytes of its shape {}", key,
                   byte_count(array), to_string(array.shape));
  return {offsets[0], offsets[1], arrays.emplace(key, array).first};
}

Notes notes_in(const std::map<std::string, std::string> &metadata) {
  Notes notes;
  for (const auto &[name, text] : metadata) {
    if (name.starts_with(LAYOUT)) notes[name.substr(LAYOUT.size())].layout = text;
    if (!name.starts_with(LORA_ALPHA)) continue;
    const Json alpha = text.size() <= MAX_NUMBER_BYTES ? Json::parse(text, nullptr, false) : Json();
    PRIMITIV_REQUIRE(alpha.is_number() && std::abs(alpha.get<double>()) <= std::numeric_limits<float>::max(),
                     "its header is damaged: {:?} must be a finite number", name);
    notes[name.substr(LORA_ALPHA.size())].lora_alpha = alpha.get<float>();
  }
  return notes;
}

Json with_notes(Json metadata, const Notes &notes) {
  for (const auto &[key, note] : notes) {
    if (note.lora_alpha) metadata[std::string(LORA_ALPHA) + key] = Json(*note.lora_alpha).dump();
    if (!note.layout.empty()) metadata[std::string(LAYOUT) + key] = note.layout;
  }
  return metadata;
}

using Starts = std::map<std::string, std::size_t>;

/// Checks the whole file. With `starts`, it leaves the arrays' bytes there and notes where they are.
Safetensors parse(InputFile &file, Unknown unknown, Starts *starts) {
  auto [declarations, metadata] = read_header(file);
  const bool ours = metadata.contains(VERSION) || metadata.contains(CHECKSUM);
  PRIMITIV_REQUIRE(!ours || metadata[VERSION] == CURRENT_VERSION,
                   "its format version is {:?}, and this primitiv reads version {}", metadata[VERSION],
                   CURRENT_VERSION);

  Safetensors result = {{}, metadata[CONTENTS], {}, notes_in(metadata), metadata[FORMAT] == PYTORCH_FORMAT};
  std::vector<Placement> placements;
  placements.reserve(declarations.size());
  for (auto &[key, declared] : declarations) {
    const Sizes &offsets = *declared.offsets;
    if (unknown == Unknown::PASS_OVER && find_type(&TypeInfo::name, *declared.dtype) == nullptr &&
        offsets.size() == 2 && offsets[0] <= offsets[1]) {
      result.unknown[key] = std::exchange(*declared.dtype, "U8");
      declared.shape = Sizes{offsets[1] - offsets[0]};
    }
    placements.push_back(declare_array(result.arrays, key, declared));
  }
  std::ranges::sort(placements, {}, [](const Placement &p) { return std::pair(p.begin, p.end); });
  std::size_t position = 0;
  for (const auto &[begin, end, entry] : placements) {
    PRIMITIV_REQUIRE(begin == position, "its header is damaged: the data of {:?} must start at {}, got {}",
                     entry->first, position, begin);
    position = end;
  }
  file.expect_at_least(position);
  Supply supply = supply_of(result.arrays);
  if (starts == nullptr) {
    for (const auto &[begin, end, entry] : placements) entry->second.bytes = file.read(end - begin);
  } else {
    for (const auto &[begin, end, entry] : placements) (*starts)[entry->first] = file.position() + begin;
    file.seek(file.position() + position);
    supply = [&](const std::string &key, const Sink &sink) {
      file.seek(starts->at(key));
      const std::size_t size = byte_count(result.arrays.at(key));
      for (std::size_t done = 0; done < size; done += BLOCK_BYTES) sink(file.read(std::min(BLOCK_BYTES, size - done)));
    };
  }
  file.expect_end();
  PRIMITIV_REQUIRE(!ours || metadata[CHECKSUM] == checksum(result.arrays, result.contents, supply),
                   "its checksum does not match: it is damaged, or was edited and kept its old metadata");
  for (const auto &[key, dtype] : result.unknown) result.arrays.erase(key);
  return result;
}

void store(const std::string &path, const Arrays &arrays, const Json &metadata, const Supply &supply, Link link) {
  std::vector<const Arrays::value_type *> entries;
  for (const auto &entry : arrays) {
    PRIMITIV_REQUIRE(entry.first != METADATA && is_json_text(entry.first),
                     "a name must be UTF-8 and other than {}, got {:?}", METADATA, entry.first);
    entries.push_back(&entry);
  }
  // With the widest types first, every array is aligned for readers that map the file.
  std::ranges::stable_sort(entries, std::greater(), [](const auto *entry) { return info(entry->second.type).size; });

  Json header;
  header[METADATA] = metadata;
  std::size_t position = 0;
  for (const auto *entry : entries) {
    const auto &[key, array] = *entry;
    header[key] = {{"dtype", info(array.type).name},
                   {"shape", array.shape},
                   {"data_offsets", Sizes{position, position + byte_count(array)}}};
    position += byte_count(array);
  }
  std::string text = header.dump();
  while (text.size() % LENGTH_BYTES != 0) text += ' ';
  const std::uint64_t length = text.size();
  check_header_length(length);
  const auto produce = [&](const Sink &write) {
    write(bytes_of<std::uint64_t>({&length, 1}));
    write(bytes_of(text));
    for (const auto *entry : entries) supply(entry->first, write);
  };
  write_atomically(path, produce, link);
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

Safetensors parse_safetensors(InputFile &file, Unknown unknown) { return parse(file, unknown, nullptr); }

SafetensorsReader::SafetensorsReader(InputFile file) : file_(std::move(file)) {
  declared_ = parse(file_, Unknown::PASS_OVER, file_.can_seek() ? &starts_ : nullptr);
}

Array SafetensorsReader::take(const std::string &key) {
  Array &array = declared_.arrays.at(key);
  return file_.can_seek() ? read(key) : Array{array.type, array.shape, std::move(array.bytes)};
}

Array SafetensorsReader::read(const std::string &key) {
  const Array &array = declared_.arrays.at(key);
  if (!file_.can_seek()) return array;
  file_.seek(starts_.at(key));
  return {array.type, array.shape, file_.read(byte_count(array))};
}

void store_safetensors(const std::string &path, const Arrays &arrays, const std::string &contents, const Notes &notes) {
  for (const auto &[key, array] : arrays) check_bytes(array);
  const Supply supply = supply_of(arrays);
  const Json metadata = {
      {VERSION, CURRENT_VERSION}, {CONTENTS, contents}, {CHECKSUM, checksum(arrays, contents, supply)}};
  store(path, arrays, with_notes(metadata, notes), supply, Link::FOLLOW);
}

void stream_safetensors(const std::string &path, const Arrays &declared, const Notes &notes, Link link,
                        const std::function<Bytes(const std::string &key)> &fetch) {
  const Supply supply = [&](const std::string &key, const Sink &write) { write(fetch(key)); };
  store(path, declared, with_notes({{FORMAT, PYTORCH_FORMAT}}, notes), supply, link);
}

Arrays read_safetensors(const std::string &path) {
  return naming_file("read", path, [&] {
    InputFile file(path);
    return parse_safetensors(file).arrays;
  });
}

Safetensors read_known_arrays(const std::string &path) {
  return naming_file("read", path, [&] {
    InputFile file(path);
    return parse_safetensors(file, Unknown::PASS_OVER);
  });
}

void write_safetensors(const std::string &path, const Arrays &arrays) {
  naming_file("write", path, [&] { store_safetensors(path, arrays, ""); });
}

}  // namespace primitiv::io
