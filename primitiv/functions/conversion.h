// Changing the type in which a value is stored, and its device.
// docs/guide/types.md says which type each function gives.
#pragma once

#include "primitiv/graph/graph.h"
#include "primitiv/tensor/device.h"

namespace primitiv::functions {

/// `x` stored as `type`: F32, BF16, F16, U8 or U32; throws for another. Floats round to nearest even, and the gradient
/// passes between them. A byte rounds and saturates. An id is truncated, and is no id if negative or above
/// 2,130,706,431.
template <NodeOrTensor Var>
PRIMITIV_API Var cast(const Var &x, ElementType type);

/// `x` on another device, or on the default one. Gradients flow back.
template <NodeOrTensor Var>
PRIMITIV_API Var copy(const Var &x, Device *device = nullptr);
template <NodeOrTensor Var>
Var copy(const Var &x, Device &device) {
  return copy(x, &device);
}

}  // namespace primitiv::functions
