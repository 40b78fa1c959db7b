// A checkpoint in host memory: what parameters, models and optimizers save, whatever the file format. Errors here give
// only the cause, and the caller adds the file's name.
#pragma once

#include <set>

#include "primitiv/io/safetensors.h"

namespace primitiv::io {

using Path = std::vector<std::string>;

struct SavedTensor {
  Array array;
  bool batched = false;  ///< Whether the first axis is a batch.
};

struct SavedParameter {
  Array value;
  std::map<std::string, SavedTensor> stats;
  ArrayNotes notes = {};
};

/// The parts that a checkpoint may have.
inline constexpr const char *PARAMETER_PART = "parameter", *MODEL_PART = "model", *OPTIMIZER_PART = "optimizer",
                            *RUN_PART = "run";

struct Checkpoint {
  std::set<std::string> parts;
  /// A model's, or a lone parameter under LONE_PARAMETER.
  std::map<Path, SavedParameter> parameters;
  std::map<std::string, std::uint32_t> uint_configs;
  std::map<std::string, float> float_configs;
  /// What a run has besides its model and optimizer.
  std::map<Path, Array> run;
  /// What a run's optimizer trains outside the model. A path is one name: the position among those parameters.
  std::map<Path, SavedParameter> outside = {};
  bool is_for_pytorch = false;  ///< Its metadata says so.
  bool is_foreign = false;      ///< It was read from a file that does not name its parts, so primitiv did not save it.
};

inline constexpr const char *LONE_PARAMETER = "value";

/// Throws beyond the limit of a path in a file.
void check_path_length(std::size_t names);
/// The names joined by dots, and escaped so that no two paths share a key.
std::string key_of(const Path &path);
/// The path of a key that holds a parameter's value, and nothing for any other key.
std::optional<Path> parameter_path(const std::string &key);

/// Reads safetensors or a file of primitiv 0.4, and throws unless it has the part.
Checkpoint read_checkpoint(const std::string &path, const std::string &part);
/// The arrays of its safetensors file, by key.
std::map<std::string, Array> arrays_of(Checkpoint checkpoint);
/// `inspect` sees the array of each value and statistic first, and may throw.
void write_checkpoint(const std::string &path, Checkpoint checkpoint,
                      const std::function<void(const std::string &key, const Array &)> &inspect = {});

}  // namespace primitiv::io
