// The files of a published model: reading its weights into a Model, and writing them again with the files beside them.
#pragma once

#include <functional>
#include <map>

#include "primitiv/io/array.h"
#include "primitiv/models/json.h"
#include "primitiv/models/pretrained.h"

namespace primitiv::models {

inline constexpr const char *ADAPTER_CONFIG_FILE = "adapter_config.json";

class ModelFolder {
 public:
  /// Gives the dotted name of the parameter that a stored key is for, or "" to skip the entry.
  using Rename = std::function<std::string(const std::string &key)>;

  /// Reads the configuration, the files that a saved copy will need, and the list of the weights.
  explicit ModelFolder(const std::string &folder);
  static ModelFolder &of(const Pretrained &model) { return *model.source_; }

  /// The types and shapes of the stored entries, by the names of their parameters.
  std::map<std::string, io::Array> entries(const Rename &rename) const;
  /// Loads each parameter of `model`, and notes the type that it is stored in.
  void load(Model &model, const Rename &rename);
  /// As `Pretrained::save_pretrained`.
  void save(const Model &model, const std::string &folder, std::optional<ElementType> type) const;
  /// A checksum of the configuration and of a few small weights, which tells this model from others of its shape.
  std::uint32_t fingerprint() const;

  const std::string path;
  Json config;                               ///< As it will be saved.
  std::map<std::string, std::string> files;  ///< The contents of the other small files, by name.

 private:
  std::map<std::string, io::Array> stored_;  ///< By key, without their bytes.
  std::map<std::string, ElementType> types_;
  /// PyTorch's counts of the batches that a normalisation has seen. Nothing reads them, but transformers misses them.
  mutable std::map<std::string, Parameter> counters_;
};

/// The types and shapes of the entries of a safetensors file or a model's folder, by key.
std::map<std::string, io::Array> stored_entries(const std::string &path);
/// The file in a folder.
std::string path_in(const std::string &folder, const std::string &name);
bool file_exists(const std::string &path);
/// Replaces a link, and does not write through it.
void write_text_file(const std::string &path, const std::string &text);
/// The names of a path, joined by dots.
std::string dotted(const std::vector<std::string> &path);
/// CRC-32, continuing from `earlier`.
std::uint32_t checksum(const void *bytes, std::size_t size, std::uint32_t earlier = 0);

}  // namespace primitiv::models
