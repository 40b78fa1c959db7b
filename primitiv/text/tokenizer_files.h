// The files that make up a tokenizer in a model's folder, and what they say together.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "primitiv/text/common/value.h"

namespace primitiv::text {

/// The contents of the files, kept so that they can be saved again. Errors name the file.
class TokenizerFiles {
 public:
  /// `path` is a folder or a tokenizer.json of any name.
  explicit TokenizerFiles(const std::string &path);

  /// The file that describes the pipeline: tokenizer.json, or else the vocab.txt of an older BERT.
  const std::string &main_path() const { return main_path_; }
  /// tokenizer_config.json, with the entries of special_tokens_map.json that it lacks.
  Value settings() const;
  /// What tokenizer.json holds, or would hold. The caller adds `main_path()` to errors.
  Value description(const Value &settings) const;
  /// The source of the default chat template.
  std::optional<std::string> chat_template(const Value &settings) const;

  void save(const std::filesystem::path &folder) const;

 private:
  Value read_settings(const char *name) const;

  std::filesystem::path folder_;
  std::string main_path_;
  std::map<std::string, std::string> contents_;  ///< By the file's usual name.
};

/// The added tokens of tokenizer.json, and then those that only the settings list.
List added_tokens_of(const Value &description, const Value &settings);
/// The texts of `bos_token`, `eos_token` and the like.
std::map<std::string, std::string> special_tokens_of(const Value &settings, const List &added_tokens);

}  // namespace primitiv::text
