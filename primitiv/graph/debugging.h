// Aids for debugging: printing shapes, values and models, and the mode that stops at the first NaN.
#pragma once

#include <concepts>
#include <ostream>

#include "primitiv/graph/graph.h"
#include "primitiv/model/model.h"

namespace primitiv {

/// Prints a shape, as in "[2,3]x4". It is a template so that a vector of ids is not taken for a shape.
template <std::same_as<Shape> S>
std::ostream &operator<<(std::ostream &out, const S &shape) {
  return out << shape.to_string();
}

/// Computes the value, and prints its shape and elements, nested as in NumPy with the batch outermost, at the stream's
/// precision. More than 256 elements are abridged, and an invalid value prints as such.
PRIMITIV_API std::ostream &operator<<(std::ostream &out, const Tensor &x);
PRIMITIV_API std::ostream &operator<<(std::ostream &out, const Node &x);

/// Prints a table of the parameters with their shapes and sizes, and the totals.
PRIMITIV_API std::ostream &operator<<(std::ostream &out, const Model &model);

/// While checking is on, in all threads, an operation throws if it makes a NaN or a gradient that is not finite. At
/// first it is on if PRIMITIV_CHECK is 1; any value but that, 0 and none makes the first operation throw.
PRIMITIV_API void set_checking(bool on);
/// Whether checking is on; see `set_checking`.
PRIMITIV_API bool checking();

}  // namespace primitiv
