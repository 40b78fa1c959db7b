// How a value's elements are stored. Arithmetic is float32 for every type. A load widens its element, and a store
// narrows only numbers that a ROUND operation has already made to fit. A narrow type is one of fewer than 32 bits.
// Memory is counted in cells of four bytes, and addresses in elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "primitiv/base/rounding.h"

namespace primitiv::plan {

enum class Type : std::uint8_t {
  F32,
  BF16,
  F16,
  U8,
  U32,  ///< Index codes. The planner and the devices treat them as F32.
};

constexpr std::uint32_t per_cell(Type type) {
  return type == Type::U8 ? 4 : type == Type::BF16 || type == Type::F16 ? 2 : 1;
}
constexpr bool is_narrow(Type type) { return per_cell(type) > 1; }
constexpr std::size_t bytes_of(Type type) { return sizeof(float) / per_cell(type); }
constexpr std::size_t cells_for(Type type, std::size_t elements) { return divide_up(elements, per_cell(type)); }
/// The elements in 16 bytes, to which slots are aligned.
constexpr std::uint32_t per_vector(Type type) { return 4 * per_cell(type); }

constexpr const char *name_of(Type type) {
  constexpr const char *NAMES[] = {"F32", "BF16", "F16", "U8", "U32"};
  return NAMES[static_cast<int>(type)];
}

/// The nearest number that the type holds. A byte saturates, and takes NaN as 0.
float rounded(Type type, float x);
/// Element `address` of an array.
float load(Type type, const void *array, std::size_t address);
void store(Type type, void *array, std::size_t address, float x);

/// Convert consecutive elements. `widen` starts at element `first`, and `narrow` at the start of the array.
void widen(Type type, const void *array, std::size_t first, std::span<float> numbers);
void narrow(Type type, std::span<const float> numbers, void *array);

}  // namespace primitiv::plan
