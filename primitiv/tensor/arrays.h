// Between tensors and the arrays of files. Indices mean the same on both sides: a[i, j] is the tensor's element (i, j).
#pragma once

#include <map>
#include <string>

#include "primitiv/io/array.h"
#include "primitiv/tensor/device.h"

namespace primitiv::io {

/// The array's elements, rounded to floats, with its axes as dims. A null device is the default one. Throws if the
/// array is empty or too large for a Shape.
PRIMITIV_API Tensor to_tensor(const Array &array, Device *device = nullptr);
/// As `to_tensor`, with the array's first axis as the batch. Throws for a scalar.
PRIMITIV_API Tensor to_batch(const Array &array, Device *device = nullptr);
/// A tensor stored as `type`, converted as by `functions::cast`. An array of that type is uploaded as it is.
PRIMITIV_API Tensor to_tensor(const Array &array, ElementType type, Device *device = nullptr);
/// A batch stored as `type`, converted in the same way.
PRIMITIV_API Tensor to_batch(const Array &array, ElementType type, Device *device = nullptr);
/// An array with the tensor's type, and its dims as axes, after one for the batch if that is larger than 1.
PRIMITIV_API Array to_array(const Tensor &x);

/// Reads each array of a safetensors file, and converts it with `to_tensor`. An array that is empty or of an unknown
/// type is left out with a warning.
PRIMITIV_API std::map<std::string, Tensor> read_tensors(const std::string &path, Device *device = nullptr);

}  // namespace primitiv::io
