// Sizes of arrays, and changes to the order of their bytes and axes.
#include "primitiv/io/layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "primitiv/base/require.h"

namespace primitiv::io {

namespace {

/// Writes a matrix's transpose, tile by tile so that both sides stay in the cache. Strides count elements.
template <std::size_t SIZE>
void transpose(const std::uint8_t *from, std::size_t from_stride, std::uint8_t *to, std::size_t to_stride,
               std::size_t rows, std::size_t columns) {
  constexpr std::size_t TILE = 32;
  for (std::size_t first_row = 0; first_row < rows; first_row += TILE) {
    for (std::size_t column = 0; column < columns; ++column) {
      for (std::size_t row = first_row; row < std::min(rows, first_row + TILE); ++row) {
        std::memcpy(to + (column * to_stride + row) * SIZE, from + (row * from_stride + column) * SIZE, SIZE);
      }
    }
  }
}

/// The column-major position of the element at a row-major position.
std::size_t column_major_position(std::size_t position, std::span<const std::size_t> shape) {
  std::size_t result = 0;
  for (auto size = shape.rbegin(); size != shape.rend(); ++size) {
    result = result * *size + position % *size;
    position /= *size;
  }
  return result;
}

}  // namespace

std::string to_string(const Sizes &shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::size_t byte_count(const Array &array) {
  PRIMITIV_REQUIRE(array.shape.size() <= MAX_AXES, "an array may have at most {} axes, got {}", MAX_AXES,
                   array.shape.size());
  std::size_t count = info(array.type).size;
  for (const std::size_t size : array.shape) {
    PRIMITIV_REQUIRE(size <= MAX_BYTES / count, "an array may take at most 1 TiB, got the shape {}",
                     to_string(array.shape));
    count *= std::max<std::size_t>(size, 1);
  }
  return std::ranges::count(array.shape, 0) == 0 ? count : 0;
}

void check_bytes(const Array &array) {
  PRIMITIV_REQUIRE(array.bytes.size() == byte_count(array), "an array of {} with the shape {} needs {} bytes, got {}",
                   info(array.type).name, to_string(array.shape), byte_count(array), array.bytes.size());
}

void swap_byte_order(Array &array) {
  const std::size_t size = info(array.type).size;
  if (size == 1) return;
  for (std::size_t i = 0; i < array.bytes.size(); i += size) std::reverse(&array.bytes[i], &array.bytes[i] + size);
}

Bytes to_column_major(std::span<const std::uint8_t> bytes, Sizes shape, std::size_t element_size) {
  std::erase(shape, 1);
  if (shape.size() < 2 || bytes.empty()) return {bytes.begin(), bytes.end()};

  // The first and last axes make a matrix for each index of the axes between them.
  const std::size_t rows = shape.front(), columns = shape.back();
  const std::span<const std::size_t> between(shape.data() + 1, shape.size() - 2);
  std::size_t matrices = 1;
  for (const std::size_t size : between) matrices *= size;
  const auto copy = element_size == 1   ? transpose<1>
                    : element_size == 2 ? transpose<2>
                    : element_size == 4 ? transpose<4>
                                        : transpose<8>;
  Bytes result(bytes.size());
  for (std::size_t start = 0; start < bytes.size(); start += rows * matrices * columns * element_size) {
    for (std::size_t i = 0; i < matrices; ++i) {
      copy(&bytes[start + i * columns * element_size], matrices * columns,
           &result[start + column_major_position(i, between) * rows * element_size], matrices * rows, rows, columns);
    }
  }
  return result;
}

}  // namespace primitiv::io
