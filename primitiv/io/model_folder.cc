#include "primitiv/io/model_folder.h"

#include <fmt/ranges.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "primitiv/io/checkpoint.h"

namespace primitiv::io {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Names = std::set<std::string>;

constexpr std::size_t MAX_INDEX_BYTES = std::size_t{16} << 20;
constexpr int MAX_INDEX_NESTING = 16;
constexpr const char *INDEX_FILE = "model.safetensors.index.json";

/// Loading a pickle can run any code, so that is left to PyTorch.
[[noreturn]] void refuse_pickle(const std::string &subject) {
  PRIMITIV_FAIL(
      "{} a PyTorch pickle, and only safetensors are read; convert it in Python with "
      "safetensors.torch.save_file({{k: v.contiguous().clone() for k, v in torch.load(FILE, \"cpu\", "
      "weights_only=True).items()}}, \"{}\")",
      subject, WEIGHTS_FILE);
}

/// The file or index that a folder's weights are in.
std::string weights_in(const std::string &folder) {
  Names names;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  const auto ending_in = [&](std::string_view ending) {
    Names found = names;
    std::erase_if(found, [&](const std::string &name) { return name.starts_with('.') || !name.ends_with(ending); });
    return found;
  };
  for (const char *usual : {WEIGHTS_FILE, INDEX_FILE}) {
    if (names.contains(usual)) return fs::path(folder) / usual;
  }
  for (const char *ending : {".safetensors.index.json", ".safetensors"}) {
    const Names found = ending_in(ending);
    PRIMITIV_REQUIRE(found.size() <= 1, "it has neither {} nor {}; name one of {}", WEIGHTS_FILE, INDEX_FILE,
                     fmt::to_string(fmt::join(found, ", ")));
    if (!found.empty()) return fs::path(folder) / *found.begin();
  }
  for (const char *ending : {".bin", ".pt", ".pth", ".ckpt"}) {
    if (const Names found = ending_in(ending); !found.empty()) refuse_pickle("its " + *found.begin() + " is");
  }
  PRIMITIV_FAIL("the folder has neither {} nor {}", WEIGHTS_FILE, INDEX_FILE);
}

/// Collects the files that an index's weight_map names, without building a tree of the rest.
class IndexReader : public nlohmann::json_sax<Json> {
 public:
  bool start_object(std::size_t) override { return descend(); }
  bool start_array(std::size_t) override { return descend(); }
  bool end_object() override { return depth_-- > 0; }
  bool end_array() override { return depth_-- > 0; }
  bool key(std::string &name) override {
    if (depth_ == 1) is_in_map_ = name == "weight_map";
    return true;
  }
  bool string(std::string &name) override {
    if (!is_in_map_) return true;
    PRIMITIV_REQUIRE(!name.empty() && name.find('/') == name.npos, "a shard must be a file beside it, got {:?}", name);
    shards.insert(name);
    return true;
  }
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(std::int64_t) override { return true; }
  bool number_unsigned(std::uint64_t) override { return true; }
  bool number_float(double, const std::string &) override { return true; }
  bool binary(Json::binary_t &) override { return true; }
  bool parse_error(std::size_t, const std::string &, const Json::exception &) override { return false; }

  Names shards;

 private:
  bool descend() {
    PRIMITIV_REQUIRE(++depth_ <= MAX_INDEX_NESTING, "it may be nested at most {} deep", MAX_INDEX_NESTING);
    return true;
  }

  int depth_ = 0;
  bool is_in_map_ = false;
};

Names shards_of(const std::string &index) {
  IndexReader reader;
  PRIMITIV_REQUIRE(Json::sax_parse(InputFile(index).read_rest(MAX_INDEX_BYTES), &reader), "it is not valid JSON");
  PRIMITIV_REQUIRE(!reader.shards.empty(), "it is no index of shards: it has no weight_map that names one");
  return reader.shards;
}

}  // namespace

StateDict::StateDict(const std::string &path) {
  std::error_code ignored;
  const std::string file =
      fs::is_directory(path, ignored) ? naming_file("read", path, [&] { return weights_in(path); }) : path;
  if (!file.ends_with(".json")) {
    add_file(file);
    return;
  }
  for (const std::string &shard : naming_file("read", file, [&] { return shards_of(file); })) {
    add_file(fs::path(file).replace_filename(shard));
  }
}

void StateDict::add_file(const std::string &path) {
  naming_file("read", path, [&] {
    InputFile file(path);
    const bool is_pickle = file.head().starts_with("PK\x03\x04") || file.head().starts_with('\x80');
    if (is_pickle && !is_safetensors(file)) refuse_pickle("it looks like");
    const Safetensors &own = readers_.emplace(path, std::move(file)).first->second.declared();
    for (const auto &[stored_key, array] : own.arrays) {
      const std::optional<Path> names = own.contents.empty() ? Path{stored_key} : parameter_path(stored_key);
      if (!names) continue;
      const std::string key = fmt::to_string(fmt::join(*names, "."));
      PRIMITIV_REQUIRE(places_.emplace(key, Place{path, stored_key}).second, "its entry {:?} is also in \"{}\"", key,
                       file_of(key));
      declared_.arrays[key] = {array.type, array.shape, {}};
      declared_.notes[key] = own.notes.contains(stored_key) ? own.notes.at(stored_key) : ArrayNotes();
    }
    declared_.unknown.insert(own.unknown.begin(), own.unknown.end());
  });
}

Array StateDict::take(const std::string &key) {
  const Place &place = places_.at(key);
  return naming_file("read", place.file, [&] { return readers_.at(place.file).take(place.key); });
}

Array StateDict::read(const std::string &key) {
  const Place &place = places_.at(key);
  return naming_file("read", place.file, [&] { return readers_.at(place.file).read(place.key); });
}

}  // namespace primitiv::io
