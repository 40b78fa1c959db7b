// How an entry of a PyTorch state_dict lies in a parameter. Both loaders ask, so that neither misreads the other's
// files.
#pragma once

#include "primitiv/io/layout.h"
#include "primitiv/model/parameter.h"

namespace primitiv::detail {

/// Whether the last name of a parameter's path suggests a layer's matrix or kernel.
inline bool is_named_weight(const std::string &name) { return name.find("weight") != std::string::npos; }

/// The layout of an entry with that many axes, for a parameter that states `stated`. It is never UNSTATED.
Parameter::Layout pytorch_layout_of(std::size_t axes, Parameter::Layout stated, bool is_named_weight);

/// Whether an entry gives a value of that shape if it is read in that layout.
bool fits_in_layout(const io::Sizes &entry, Parameter::Layout layout, const Shape &shape);
/// Whether it does so if its axes are the dims, as in a checkpoint.
bool fits_as_it_is(const io::Sizes &entry, const Shape &shape);
/// Whether the two ways of reading give different values.
bool layout_matters(const io::Sizes &entry, Parameter::Layout layout);

/// A parameter's value as PyTorch orders its elements, and the reverse.
Tensor rearranged(Tensor x, Parameter::Layout layout, std::size_t axes);

}  // namespace primitiv::detail
