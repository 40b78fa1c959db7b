// Prologue fusion: a short loop that computes the vector of a matrix-vector product, such as a normalisation, can run
// within the product's kernel. Each work-group then runs the whole loop for itself, and the first group also stores its
// result.
#pragma once

#include "primitiv/devices/gpu/codegen/loop_source.h"

namespace primitiv::devices::gpu {

/// Whether `loop` is short enough to repeat in each work-group of `products`, and causes no race between those groups.
bool suits_prologue(const plan::Loop &loop, const ProductSteps &products, const Target &target);

}  // namespace primitiv::devices::gpu
