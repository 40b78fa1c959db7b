// Between tensors and the arrays of files. Indices mean the same on both sides: a[i, j] is the tensor's element (i, j).
#pragma once

#include <map>
#include <string>

#include "primitiv/io/array.h"
#include "primitiv/tensor/device.h"

namespace primitiv::io {

/// The array's elements, rounded to floats, with its axes as dims. A null device is the default one. Throws if the
/// array is empty or too large for a Shape.
Tensor to_tensor(const Array &array, Device *device = nullptr);
/// The same with the first axis as the batch; throws for a scalar.
Tensor to_batch(const Array &array, Device *device = nullptr);
/// The same, stored as `type` and converted as by `functions::cast`. An array of that type is uploaded as it is.
Tensor to_tensor(const Array &array, ElementType type, Device *device = nullptr);
Tensor to_batch(const Array &array, ElementType type, Device *device = nullptr);
/// An array with the tensor's type, and its dims as axes, after one for the batch if that is larger than 1.
Array to_array(const Tensor &x);

/// Each array of a safetensors file, through `to_tensor`. Those that are empty or of an unknown type, which no tensor
/// can hold, are left out with a warning.
std::map<std::string, Tensor> read_tensors(const std::string &path, Device *device = nullptr);

}  // namespace primitiv::io
