// Parameters to and from what a checkpoint holds. Errors give only the cause.
#pragma once

#include <optional>

#include "primitiv/core/model.h"
#include "primitiv/core/parameter_state.h"
#include "primitiv/io/checkpoint.h"

namespace primitiv::detail {

std::map<io::Path, io::SavedParameter> download_model(const Model &model, bool with_stats);
/// Takes `saved` by value, so that host memory is freed as the device's fills.
ParameterState upload_parameter(io::SavedParameter saved, bool with_stats, Device *device,
                                std::optional<ElementType> type = {});

}  // namespace primitiv::detail
