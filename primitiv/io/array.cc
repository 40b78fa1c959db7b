// Converts an array's elements to floats and to ids.
#include "primitiv/io/array.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <ostream>

#include "primitiv/base/float16.h"
#include "primitiv/base/require.h"
#include "primitiv/io/layout.h"

namespace primitiv::io {

namespace {

template <typename Number>
void convert(ElementType type, const std::uint8_t *bytes, std::span<Number> numbers) {
  const auto each = [&](auto stored, auto value_of) {
    for (std::size_t i = 0; i < numbers.size(); ++i) {
      std::memcpy(&stored, bytes + i * sizeof stored, sizeof stored);
      numbers[i] = static_cast<Number>(value_of(stored));
    }
  };
  const auto itself = [](auto stored) { return stored; };
  switch (type) {
    case ElementType::BOOL: return each(std::uint8_t{}, [](std::uint8_t stored) { return stored != 0; });
    case ElementType::U8: return each(std::uint8_t{}, itself);
    case ElementType::I8: return each(std::int8_t{}, itself);
    case ElementType::U16: return each(std::uint16_t{}, itself);
    case ElementType::I16: return each(std::int16_t{}, itself);
    case ElementType::U32: return each(std::uint32_t{}, itself);
    case ElementType::I32: return each(std::int32_t{}, itself);
    case ElementType::U64: return each(std::uint64_t{}, itself);
    case ElementType::I64: return each(std::int64_t{}, itself);
    case ElementType::F16: return each(std::uint16_t{}, detail::from_f16);
    case ElementType::BF16: return each(std::uint16_t{}, detail::from_bf16);
    case ElementType::F32: return each(float{}, itself);
    case ElementType::F64: return each(double{}, itself);
  }
}

template <typename Number>
std::vector<Number> converted(const Array &array) {
  check_bytes(array);
  std::vector<Number> numbers(array.bytes.size() / info(array.type).size);
  convert<Number>(array.type, array.bytes.data(), numbers);
  return numbers;
}

}  // namespace

std::ostream &operator<<(std::ostream &out, ElementType type) { return out << info(type).name; }

std::vector<float> Array::to_floats() const { return converted<float>(*this); }

std::vector<float> Array::to_floats(const std::vector<std::uint32_t> &rows) const {
  check_bytes(*this);
  for (const std::uint32_t row : rows) {
    PRIMITIV_REQUIRE(!shape.empty() && row < shape[0], "Array::to_floats: the shape {} has no row {}", to_string(shape),
                     row);
  }
  if (rows.empty()) return {};
  const std::size_t row_bytes = bytes.size() / shape[0], row_size = row_bytes / info(type).size;
  std::vector<float> numbers(rows.size() * row_size);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    convert<float>(type, bytes.data() + rows[i] * row_bytes, {numbers.data() + i * row_size, row_size});
  }
  return numbers;
}

std::vector<std::uint32_t> Array::to_ids() const {
  const std::vector<double> numbers = converted<double>(*this);
  std::vector<std::uint32_t> ids(numbers.size());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const double number = numbers[i];
    PRIMITIV_REQUIRE(number >= 0 && number <= std::numeric_limits<std::uint32_t>::max() && number == std::floor(number),
                     "Array::to_ids: an id must be a whole number from 0 to 2^32 - 1, got {} at {}", number, i);
    ids[i] = static_cast<std::uint32_t>(number);
  }
  return ids;
}

}  // namespace primitiv::io
