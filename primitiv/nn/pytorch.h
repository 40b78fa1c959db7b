// Loading the weights of a PyTorch model.
#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "primitiv/core/model.h"

namespace primitiv::nn {

struct PyTorchOptions {
  /// Throw unless the report is `ok`. Otherwise load what fits.
  bool strict = true;
  /// Gives the dotted path of the parameter that an entry is for, or "" to skip the entry.
  std::function<std::string(const std::string &key)> rename = {};
};

struct PyTorchReport {
  bool ok() const { return missing.empty() && unexpected.empty() && misshapen.empty(); }

  std::vector<std::string> missing;     ///< The paths of parameters that have no entry.
  std::vector<std::string> unexpected;  ///< The keys of entries that have no parameter.
  std::vector<std::string> misshapen;   ///< Each a key, then both shapes.
};

std::ostream &operator<<(std::ostream &out, const PyTorchReport &report);

/// Loads a `state_dict` from a safetensors file into the parameters whose paths, joined by dots, are its keys. They
/// keep their shapes and devices. Each entry is read in its parameter's `pytorch_layout()`, with a warning where that
/// is unstated and the shape cannot confirm it. If it throws, as it also does for a damaged file or an invalid
/// parameter, nothing has changed.
PyTorchReport load_pytorch(Model &model, const std::string &path, const PyTorchOptions &options = {});

}  // namespace primitiv::nn
