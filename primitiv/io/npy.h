// The .npy format, for a reader that has its own source of bytes. The caller adds the file's name to errors.
#pragma once

#include "primitiv/io/input_file.h"

namespace primitiv::io {

/// An array that may be whole, but holds strings, objects, records or other elements that an Array cannot.
class UnsupportedElements : public Error {
 public:
  using Error::Error;
};

/// Throws UnsupportedElements, or another Error if the file is damaged.
Array parse_npy(InputFile &file);

}  // namespace primitiv::io
