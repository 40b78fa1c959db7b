// NumPy's archives of arrays.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "primitiv/io/array.h"

namespace primitiv::data {

/// The arrays of `numpy.savez` or `savez_compressed`, by name, each as `io::read_npy` gives it. Throws, naming the file
/// and the array, if one is damaged, and before unpacking any if together they take more than `max_bytes`.
std::map<std::string, io::Array> read_npz(const std::string &path, std::size_t max_bytes = std::size_t{4} << 30);

}  // namespace primitiv::data
