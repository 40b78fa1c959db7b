// The JSON files beside a published model's weights, and the settings in them.
#pragma once

#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>

#include "common/files.h"

using Json = nlohmann::json;

constexpr std::size_t MOST_JSON_MEBIBYTES = 256;

// Copying and printing JSON are recursive, so its depth needs a limit. The parser's callback could count it, but
// then takes quadratic time on a list of objects.
inline bool is_nested_deeper(const std::string &json, int most) {
  int depth = 0;
  bool is_in_string = false;
  for (const char *c = json.data(), *end = c + json.size(); c < end && depth <= most; ++c) {
    if (*c == '"') is_in_string = !is_in_string;
    if (*c == '\\' && c + 1 < end) ++c;
    if (!is_in_string) depth += (*c == '[' || *c == '{') - (*c == ']' || *c == '}');
  }
  return depth > most;
}

// Returns `use` of the file's contents, and adds the file's name to what that throws.
template <typename Use>
auto read_json(const Path &path, const Use &use) {
  const std::string text = read_file(path, MOST_JSON_MEBIBYTES);
  try {
    if (is_nested_deeper(text, 64)) throw std::runtime_error("it is nested more than 64 deep");
    return use(Json::parse(text));
  } catch (const std::exception &error) {
    throw std::runtime_error(path.string() + ": " + error.what());
  }
}

inline Json read_json(const Path &path) {
  return read_json(path, [](Json json) { return json; });
}

// An absent key and a null both mean the usual value.
template <typename Value>
Value setting(const Json &object, const std::string &key, const Value &usual) try {
  return object.contains(key) && !object[key].is_null() ? object[key].get<Value>() : usual;
} catch (const Json::exception &error) {
  throw std::runtime_error(key + ": " + error.what());
}

inline void require_setting(const Json &object, const std::string &key, const Json &supported) {
  if (const Json found = setting(object, key, supported); found != supported)
    throw std::runtime_error(key + " " + found.dump() + " is not supported, only " + supported.dump());
}

// The same for each key and value of `supported`.
inline void require_settings(const Json &object, const Json &supported) {
  for (const auto &entry : supported.items()) require_setting(object, entry.key(), entry.value());
}

inline unsigned checked_size(const std::string &name, const Json &size, unsigned least, unsigned most) {
  if (size.is_number_integer() && size >= least && size <= most) return size;
  throw std::runtime_error(name + " must be from " + std::to_string(least) + " to " + std::to_string(most) + ", got " +
                           size.dump());
}

// Without a usual value, the key must be there.
inline unsigned size_setting(const Json &object, const char *key, const Json &usual = {}, unsigned most = 1 << 24) {
  return checked_size(key, setting(object, key, usual), 1, most);
}

// The folder of --model and its files, as inputs. Logits that were written there are no part of the model.
inline FileOptions model_files(const Path &folder) {
  FileOptions files = files_in({"--model", folder});
  std::erase_if(files, [](const FileOption &file) { return file.path.extension() == ".npy"; });
  files.insert(files.begin(), {"--model", folder});
  return files;
}
