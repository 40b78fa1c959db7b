// The files beside a published model's weights.
#pragma once

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

using Json = nlohmann::json;
using Path = std::filesystem::path;

inline std::string read_file(const Path &path) {
  constexpr std::size_t MOST_BYTES = std::size_t{1} << 30;
  std::ifstream file(path, std::ios::binary);
  if (!file || is_directory(path)) throw std::runtime_error("cannot read the file " + path.string());
  const std::size_t size = is_regular_file(path) ? file_size(path) : 0;
  std::string bytes, block(1 << 16, 0);
  do {
    if (std::max(size, bytes.size()) > MOST_BYTES) throw std::runtime_error(path.string() + " is larger than 1 GiB");
    bytes.append(block, 0, file.read(block.data(), block.size()).gcount());
  } while (file);
  return bytes;
}

inline void write_file(const Path &path, const std::string &bytes) {
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush))
    throw std::runtime_error("cannot write the file " + path.string());
}

// Returns `use` of the file's contents, and adds the file's name to what the JSON library throws.
template <typename Use>
auto read_json(const Path &path, const Use &use) try {
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json &) {
    return depth <= 64 ? true : throw std::runtime_error(path.string() + " is nested more than 64 deep");
  };
  return use(Json::parse(read_file(path), limit_depth));
} catch (const Json::exception &error) {
  throw std::runtime_error(path.string() + ": " + error.what());
}

// An absent key and a null both mean the usual value.
template <typename Value>
Value setting(const Json &object, const char *key, const Value &usual) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<Value>() : usual;
}

inline void require_setting(const Json &object, const char *key, const Json &supported) {
  if (const Json found = setting(object, key, supported); found != supported)
    throw std::runtime_error(key + (" " + found.dump()) + " is not supported, only " + supported.dump());
}

// Without a usual value, the key must be there.
inline unsigned size_setting(const Json &object, const char *key, const Json &usual = {}, unsigned most = 1 << 24) {
  const Json size = setting(object, key, usual);
  if (size.is_number_integer() && size >= 1 && size <= most) return size;
  throw std::runtime_error(key + (" must be from 1 to " + std::to_string(most)) + ", got " + size.dump());
}

// Called before training, so that a bad name costs no time.
inline void prepare_output_folder(const Path &folder, const Path &model) {
  create_directories(folder);
  if (equivalent(folder, model)) throw std::runtime_error("--save would overwrite the model; name another folder");
  write_file(folder / "config.json.new", "");
  remove(folder / "config.json.new");
}
