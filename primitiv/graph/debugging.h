// Seeing inside a program: printing, and the mode that stops at the first NaN.
#pragma once

#include <concepts>
#include <ostream>

#include "primitiv/graph/graph.h"
#include "primitiv/model/model.h"

namespace primitiv {

/// As in "[2,3]x4". It is a template so that a vector of ids is not taken for a shape.
template <std::same_as<Shape> S>
std::ostream &operator<<(std::ostream &out, const S &shape) {
  return out << shape.to_string();
}

/// The shape and the values, nested as in NumPy with the batch outermost, at the stream's precision. Over 256 values
/// are abridged. These compute the value; an invalid one prints as such.
std::ostream &operator<<(std::ostream &out, const Tensor &x);
std::ostream &operator<<(std::ostream &out, const Node &x);

/// A table of the parameters with their shapes and sizes, and the totals.
std::ostream &operator<<(std::ostream &out, const Model &model);

/// While checking is on, in all threads, an operation throws if it makes a NaN or a gradient that is not finite. At
/// first it is on if PRIMITIV_CHECK is 1; any value but that, 0 and none makes the first operation throw.
void set_checking(bool on);
bool checking();

}  // namespace primitiv
