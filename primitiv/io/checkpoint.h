// What parameters, models and optimizers save, in host memory and apart from the format that holds it. Errors give only
// the cause.
#pragma once

#include <set>

#include "primitiv/io/input_file.h"

namespace primitiv::io {

using Path = std::vector<std::string>;

struct SavedTensor {
  Array array;
  bool batched = false;  ///< Whether the first axis is a batch.
};

struct SavedParameter {
  Array value;
  std::map<std::string, SavedTensor> stats;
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
  bool is_foreign = false;  ///< It was read from a file that does not name its parts, so primitiv did not save it.
};

inline constexpr const char *LONE_PARAMETER = "value";

/// Throws beyond the limit of a path in a file.
void check_path_length(std::size_t names);
/// The names joined by dots, and escaped so that no two paths share a key.
std::string key_of(const Path &path);

/// Reads safetensors or a file of primitiv 0.4, and throws unless it has the part.
Checkpoint read_checkpoint(const std::string &path, const std::string &part);
/// The arrays of its safetensors file, by key.
std::map<std::string, Array> arrays_of(Checkpoint checkpoint);
void write_checkpoint(const std::string &path, Checkpoint checkpoint);

}  // namespace primitiv::io
