// The element types of each file format, the sizes of arrays, and changes to the order of their bytes and axes.
#pragma once

#include <bit>
#include <span>
#include <string_view>

#include "primitiv/io/array.h"

namespace primitiv::io {

static_assert(std::endian::native == std::endian::little, "arrays hold their elements as the host does");

using Bytes = std::vector<std::uint8_t>;
using Sizes = std::vector<std::size_t>;

/// The limits of any array in a file.
inline constexpr std::size_t MAX_AXES = 32;
inline constexpr std::size_t MAX_BYTES = std::size_t{1} << 40;

struct TypeInfo {
  ElementType type;
  std::size_t size;
  std::string_view name;        ///< As safetensors spells it.
  std::string_view numpy_code;  ///< Empty if NumPy lacks it.
  std::uint8_t idx_code;        ///< 0 if IDX lacks it.
};

/// In the order of ElementType.
inline constexpr TypeInfo TYPES[] = {{ElementType::BOOL, 1, "BOOL", "b1", 0},  {ElementType::U8, 1, "U8", "u1", 0x08},
                                     {ElementType::I8, 1, "I8", "i1", 0x09},   {ElementType::U16, 2, "U16", "u2", 0},
                                     {ElementType::I16, 2, "I16", "i2", 0x0b}, {ElementType::U32, 4, "U32", "u4", 0},
                                     {ElementType::I32, 4, "I32", "i4", 0x0c}, {ElementType::U64, 8, "U64", "u8", 0},
                                     {ElementType::I64, 8, "I64", "i8", 0},    {ElementType::F16, 2, "F16", "f2", 0},
                                     {ElementType::BF16, 2, "BF16", "", 0},    {ElementType::F32, 4, "F32", "f4", 0x0d},
                                     {ElementType::F64, 8, "F64", "f8", 0x0e}};

constexpr const TypeInfo &info(ElementType type) { return TYPES[static_cast<std::size_t>(type)]; }

/// The type with that value in a column of the table, or null.
template <typename Code>
const TypeInfo *find_type(Code TypeInfo::*column, std::type_identity_t<Code> code) {
  for (const TypeInfo &type : TYPES) {
    if (type.*column == code && code != Code{}) return &type;
  }
  return nullptr;
}

/// As in "[2, 3]".
std::string to_string(const Sizes &shape);
/// The bytes that the array's type and shape call for. Throws beyond the limits.
std::size_t byte_count(const Array &array);
/// Throws unless the array has just those.
void check_bytes(const Array &array);

void swap_byte_order(Array &array);

/// Consecutive row-major arrays of one shape, each rewritten column-major. The reversed shape undoes it.
Bytes to_column_major(std::span<const std::uint8_t> bytes, Sizes shape, std::size_t element_size);

template <typename Element>
std::span<const std::uint8_t> bytes_of(std::span<const Element> elements) {
  return {reinterpret_cast<const std::uint8_t *>(elements.data()), elements.size_bytes()};
}
inline std::span<const std::uint8_t> bytes_of(std::string_view text) { return bytes_of<char>(text); }

template <typename Element>
Array array_of(ElementType type, Sizes shape, const std::vector<Element> &elements) {
  const auto bytes = bytes_of<Element>(elements);
  return {type, std::move(shape), {bytes.begin(), bytes.end()}};
}

}  // namespace primitiv::io
