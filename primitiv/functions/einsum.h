// Products in Einstein's notation.
#pragma once

#include <string>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// As in `einsum("ij,jk->ik", a, b)`: a letter names each dim, dim 0 first, and those that the result lacks are summed.
/// Without "->" it has the letters that occur once, in their order in ASCII. Batch sizes must be equal or 1. Throws if
/// the equation is malformed, leaves a dim unnamed, or gives one letter two sizes.
template <NodeOrTensor Var>
PRIMITIV_API Var einsum(const std::string &equation, const Var &a, const Var &b);
PRIMITIV_REFUSE_MIXING(einsum);

}  // namespace primitiv::functions
