// The types in which the elements of tensors and arrays are stored.
#pragma once

#include <iosfwd>

#include "primitiv/base/api.h"

/// Arrays in host memory, the files that hold them, and their conversion to and from tensors.
namespace primitiv::io {

/// How an element is stored. An Array may have any of these types. A Tensor has F32, BF16 or F16 numbers, U8 bytes or
/// U32 ids.
enum class ElementType {
  BOOL,  ///< False or true, in one byte.
  U8,    ///< An unsigned integer of 8 bits.
  I8,    ///< A signed integer of 8 bits.
  U16,   ///< An unsigned integer of 16 bits.
  I16,   ///< A signed integer of 16 bits.
  U32,   ///< An unsigned integer of 32 bits.
  I32,   ///< A signed integer of 32 bits.
  U64,   ///< An unsigned integer of 64 bits.
  I64,   ///< A signed integer of 64 bits.
  F16,   ///< IEEE half precision, with 5 bits of exponent and 10 of mantissa.
  BF16,  ///< bfloat16, with 8 bits of exponent and 7 of mantissa.
  F32,   ///< IEEE single precision.
  F64,   ///< IEEE double precision.
};

/// Prints the name of the type, such as "BF16".
PRIMITIV_API std::ostream &operator<<(std::ostream &out, ElementType type);

}  // namespace primitiv::io

namespace primitiv {

using io::ElementType;

}  // namespace primitiv
