// Parameters to and from what a checkpoint holds. Errors give only the cause.
#pragma once

#include <optional>

#include "primitiv/io/checkpoint.h"
#include "primitiv/model/model.h"
#include "primitiv/model/parameter_state.h"

namespace primitiv::detail {

/// What a file keeps of a parameter.
enum class Saved {
  VALUE,
  WITH_STATISTICS,
  FOR_RESUMING,  ///< The statistics, and the trained value even within a MovingAverage::Scope.
};

/// `name` is for errors.
io::SavedParameter download_parameter(const std::string &name, const Parameter &parameter, Saved what);
std::map<io::Path, io::SavedParameter> download_model(const Model &model, Saved what);
/// Throws, writing nothing, if the weights have diverged.
void write_usable_checkpoint(const std::string &path, io::Checkpoint checkpoint);

/// The entry that each parameter is to take from the file `path`, each parameter once. Throws if an entry has no
/// parameter, if those of a tied parameter differ, if an adapter has another alpha, or within a MovingAverage::Scope.
std::vector<std::pair<Parameter *, io::SavedParameter *>> match_entries(
    const std::string &path, std::map<io::Path, io::SavedParameter> &entries,
    const std::map<io::Path, Parameter *> &parameters, bool with_stats);
/// Takes `saved` by value, so that host memory is freed as the device's fills.
ParameterState upload_parameter(io::SavedParameter saved, bool with_stats, Device *device,
                                std::optional<ElementType> type = {});

}  // namespace primitiv::detail
