// Arrays in host memory, and the files that hold them. Every failure throws an Error that names the file and the cause.
// Writing is atomic: after a failure or a kill, a file already at the path is whole.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "primitiv/base/element_type.h"

namespace primitiv::io {

/// An array as NumPy has it: row-major, so that the last axis varies fastest. Whatever takes one throws if its bytes do
/// not fit its type and shape.
struct Array {
  /// All elements, each rounded to a float.
  std::vector<float> to_floats() const;
  /// Those at the given indices of the first axis, one row after another. Throws if an index is out of range.
  std::vector<float> to_floats(const std::vector<std::uint32_t> &rows) const;
  /// All elements, exactly. Throws unless each is a whole number from 0 to 2^32 - 1.
  std::vector<std::uint32_t> to_ids() const;

  bool operator==(const Array &other) const = default;

  ElementType type = ElementType::F32;
  std::vector<std::size_t> shape;   ///< Empty for a scalar.
  std::vector<std::uint8_t> bytes;  ///< Little-endian.
};

/// NumPy's .npy files: floats, integers or booleans, in either order of axes and of bytes. They cannot hold BF16.
Array read_npy(const std::string &path);
void write_npy(const std::string &path, const Array &array);

/// Safetensors files. What is written carries a checksum, and reading verifies one that is there.
std::map<std::string, Array> read_safetensors(const std::string &path);
void write_safetensors(const std::string &path, const std::map<std::string, Array> &arrays);

/// An IDX file, gzipped or plain.
Array read_idx(const std::string &path);

struct LabelledImages {
  Array images;  ///< U8, [count, rows, columns].
  std::vector<std::uint32_t> labels;
};

struct MnistData {
  LabelledImages train, test;
};

/// The four IDX files of MNIST or of a data set laid out like it, named as in train-images-idx3-ubyte or
/// train-images.idx3-ubyte, with or without .gz. Throws if one is missing or empty, or if they do not fit each other.
MnistData read_mnist(const std::string &folder);

}  // namespace primitiv::io
