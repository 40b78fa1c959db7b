// A short loop that makes the vector of a matrix-vector product, such as a normalisation, can run within that product.
// Each group then runs the whole loop for itself, and the first also stores its result.
#pragma once

#include "primitiv/devices/gpu/codegen/loop_source.h"

namespace primitiv::devices::gpu {

/// Whether `step` is worth repeating in each group of `products`, and no group can disturb another by it.
bool suits_prologue(const plan::Loop &loop, const ProductSteps &products, const Target &target);

}  // namespace primitiv::devices::gpu
