// Exchanging weights with PyTorch.
#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <vector>

#include "primitiv/model/model.h"

namespace primitiv::nn {

/// The settings of `load_pytorch`.
struct PyTorchOptions {
  /// If true, it throws unless the report is `ok`. Otherwise it loads what fits.
  bool strict = true;
  /// Gives the dotted path of the parameter that an entry is for, or "" to skip the entry.
  std::function<std::string(const std::string &key)> rename = {};
};

/// Where a file and a model did not match.
struct PyTorchReport {
  /// Whether every entry fitted a parameter, and every parameter had an entry.
  bool ok() const { return missing.empty() && unexpected.empty() && misshapen.empty(); }

  std::vector<std::string> missing;     ///< The paths of parameters that have no entry.
  std::vector<std::string> unexpected;  ///< The keys of entries that have no parameter.
  std::vector<std::string> misshapen;   ///< For each entry of the wrong shape, its key and then both shapes.
};

/// Prints the mismatches on one line, or that all entries match.
PRIMITIV_API std::ostream &operator<<(std::ostream &out, const PyTorchReport &report);

/// Loads a `state_dict` into the parameters whose paths, joined by dots, are its keys. `path` is a safetensors file,
/// an index of shards, or a model's folder that holds either. Parameters keep their shapes, types and devices. Each
/// entry is read in its parameter's `pytorch_layout()`, and those of a file of `Model::save` as they were saved.
/// Throws, with nothing changed, on a mismatch, a layout that the shape leaves in doubt, entries that differ for a tied
/// parameter, an adapter with another alpha, a damaged file, a pickle or an invalid parameter, and within a
/// `MovingAverage::Scope`. After those checks, old values of more than 64 MiB in all make room. If the disk or the
/// memory then fails, each use of those parameters throws until they are loaded.
PRIMITIV_API PyTorchReport load_pytorch(Model &model, const std::string &path, const PyTorchOptions &options = {});

/// Writes the `state_dict` that `load_pytorch` reads, in the parameters' types, with a tied one under each path. A
/// folder gets the file model.safetensors, and is made if `path` ends in a slash. Throws as `Model::save` does; a file
/// that was there then stays whole.
PRIMITIV_API void save_pytorch(const Model &model, const std::string &path);
/// The same with each entry rounded to the type that `type_of` gives for its key. Also throws unless that is F32, BF16
/// or F16.
PRIMITIV_API void save_pytorch(const Model &model, const std::string &path,
                               const std::function<ElementType(const std::string &key)> &type_of);

/// While one lives, this thread's layers and other parameters skip their initializers. They hold NaN, in no memory,
/// until they are loaded, and until then computing with them, updating or saving them throws.
class PRIMITIV_API SkipInitialization {
 public:
  SkipInitialization();
  SkipInitialization(const SkipInitialization &) = delete;
  SkipInitialization &operator=(const SkipInitialization &) = delete;
  ~SkipInitialization();
};

}  // namespace primitiv::nn
