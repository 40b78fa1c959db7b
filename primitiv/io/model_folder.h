// A PyTorch model's weights as they are published: one safetensors file, or shards with their index.
#pragma once

#include "primitiv/io/safetensors.h"

namespace primitiv::io {

inline constexpr const char *WEIGHTS_FILE = "model.safetensors";

/// The entries of all the files, to be read one at a time. Errors name the file.
class StateDict {
 public:
  /// `path` is a safetensors file, an index whose name ends in .json, or a folder that holds either.
  explicit StateDict(const std::string &path);

  /// The arrays have no bytes.
  const Safetensors &declared() const { return declared_; }
  /// Gives each array once.
  Array take(const std::string &key);

 private:
  void add_file(const std::string &path);

  Safetensors declared_;
  std::map<std::string, SafetensorsReader> readers_;  ///< By path.
  std::map<std::string, std::string> paths_;          ///< By key.
};

}  // namespace primitiv::io
