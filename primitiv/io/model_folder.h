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

  /// The arrays have no bytes. Of a checkpoint it has the parameters' values alone, under their dotted paths.
  const Safetensors &declared() const { return declared_; }
  /// Gives each array once.
  Array take(const std::string &key);
  /// Gives an array that has not been taken, as often as it is asked for.
  Array read(const std::string &key);
  const std::string &file_of(const std::string &key) const { return places_.at(key).file; }
  /// Whether the entry is in a checkpoint of primitiv, whose arrays have their parameters' dims.
  bool is_in_checkpoint(const std::string &key) const { return !readers_.at(file_of(key)).declared().contents.empty(); }

 private:
  struct Place {
    std::string file, key;
  };

  void add_file(const std::string &path);

  Safetensors declared_;
  std::map<std::string, SafetensorsReader> readers_;  ///< By path.
  std::map<std::string, Place> places_;               ///< By key.
};

}  // namespace primitiv::io
