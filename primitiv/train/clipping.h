// Clipping gradients by their joint norm, at any magnitude and without reading the device.
#pragma once

#include <vector>

#include "primitiv/model/parameter.h"

namespace primitiv::detail {

/// The devices of the valid parameters, each once.
std::vector<Device *> devices_of(const std::vector<Parameter *> &parameters);

/// Scales the gradients down together if their L2 norm exceeds the positive `threshold`. There is at least one.
void clip_gradients(const std::vector<Parameter *> &parameters, float threshold);

}  // namespace primitiv::detail
