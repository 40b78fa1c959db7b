// Keeps a save from writing weights that have diverged.
#pragma once

#include "primitiv/io/safetensors.h"

namespace primitiv::io {

/// NaN is never a usable weight. An infinity may be, as in a table of forbidden transitions, so it is refused only
/// where it would replace a finite number. The caller adds the file's name to errors.
class DivergenceGuard {
 public:
  /// For a save to `path`.
  explicit DivergenceGuard(std::string path) : path_(std::move(path)) {}

  /// Throws if the array holds NaN, or more infinities than the one of its key and shape in the file at the path.
  void check(const std::string &key, const Array &array);

 private:
  std::optional<Array> replaced_array(const std::string &key);

  std::string path_;
  bool has_opened_ = false;
  std::optional<SafetensorsReader> replaced_;
};

}  // namespace primitiv::io
