// Arrays in host memory, and the files that hold them. Every failure throws an Error that names the file and the cause.
// Writing is atomic: after a failure or a kill, a file already at the path is whole.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "primitiv/base/api.h"
#include "primitiv/base/element_type.h"

namespace primitiv::io {

/// An array in host memory. As in NumPy it is row-major, so the last axis varies fastest. A function that takes an
/// Array throws if its bytes do not fit its type and shape.
struct PRIMITIV_API Array {
  /// All elements, each rounded to a float.
  std::vector<float> to_floats() const;
  /// The elements at the given indices of the first axis, one row after another. Throws if an index is out of range.
  std::vector<float> to_floats(const std::vector<std::uint32_t> &rows) const;
  /// All elements, exactly. Throws unless each is a whole number from 0 to 2^32 - 1.
  std::vector<std::uint32_t> to_ids() const;

  /// Whether the types, the shapes and the bytes are equal.
  bool operator==(const Array &other) const = default;

  ElementType type = ElementType::F32;  ///< The type of every element.
  std::vector<std::size_t> shape;       ///< The size of each axis; empty for a scalar.
  std::vector<std::uint8_t> bytes;      ///< The elements, little-endian.
};

/// Reads a NumPy .npy file of floats, integers or booleans, in either order of axes and of bytes.
PRIMITIV_API Array read_npy(const std::string &path);
/// Writes a NumPy .npy file. Throws for BF16, which NumPy lacks.
PRIMITIV_API void write_npy(const std::string &path, const Array &array);

/// Reads the arrays of a safetensors file by name, and verifies its checksum if it has one.
PRIMITIV_API std::map<std::string, Array> read_safetensors(const std::string &path);
/// Writes the arrays to a safetensors file, with a checksum.
PRIMITIV_API void write_safetensors(const std::string &path, const std::map<std::string, Array> &arrays);

/// Reads an IDX file, the format of MNIST, gzipped or plain.
PRIMITIV_API Array read_idx(const std::string &path);

/// Grey images with a class for each.
struct LabelledImages {
  Array images;                       ///< U8, [count, rows, columns].
  std::vector<std::uint32_t> labels;  ///< The class of each image.
};

/// The two splits of MNIST, or of a data set that is laid out like it.
struct MnistData {
  LabelledImages train;  ///< The images to train on.
  LabelledImages test;   ///< The images to evaluate on.
};

/// Reads the four IDX files in a folder, named as in train-images-idx3-ubyte or train-images.idx3-ubyte, with or
/// without .gz. Throws if one is missing or empty, or if they do not fit each other.
PRIMITIV_API MnistData read_mnist(const std::string &folder);

}  // namespace primitiv::io
