// The types of elements.
#pragma once

#include <iosfwd>

namespace primitiv::io {

/// An array may have any of these. A tensor has F32, BF16 or F16 numbers, U8 bytes or U32 ids.
enum class ElementType { BOOL, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64 };

/// Its name, as spelt above.
std::ostream &operator<<(std::ostream &out, ElementType type);

}  // namespace primitiv::io

namespace primitiv {

using io::ElementType;

}  // namespace primitiv
