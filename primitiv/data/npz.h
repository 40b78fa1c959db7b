// NumPy's archives of arrays.
#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "primitiv/io/array.h"

namespace primitiv::data {

/// The arrays of an archive by name, in a map whose `at` explains why one is absent.
class PRIMITIV_DATA_API NpzArrays : public std::map<std::string, io::Array> {
 public:
  /// The array of that name. Throws, naming the file and the cause, if it has no such array or the array was left out.
  const io::Array &at(const std::string &name) const;
  io::Array &at(const std::string &name);

 private:
  friend PRIMITIV_DATA_API NpzArrays read_npz(const std::string &path, std::size_t max_bytes);

  std::string path_;
  std::map<std::string, std::string> left_out_;  ///< The cause for each name.
};

/// The arrays of `numpy.savez` or `savez_compressed`, each as `io::read_npy` gives it. Those of strings, objects or
/// other elements that an Array cannot hold are left out. Throws, naming the file and the array, if one is damaged or
/// all are left out, and before unpacking any if together they take more than `max_bytes`.
NpzArrays read_npz(const std::string &path, std::size_t max_bytes = std::size_t{4} << 30);

}  // namespace primitiv::data
