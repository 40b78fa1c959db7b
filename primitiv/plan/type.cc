// Loads and stores elements of each storage type on the host.
#include "primitiv/plan/type.h"

#include <cmath>
#include <cstring>

#include "primitiv/base/float16.h"

namespace primitiv::plan {

float rounded(Type type, float x) {
  float cell = 0;
  store(type, &cell, 0, x);
  return load(type, &cell, 0);
}

float load(Type type, const void *array, std::size_t address) {
  const auto read = [&](auto element) {
    std::memcpy(&element, static_cast<const std::byte *>(array) + address * sizeof element, sizeof element);
    return element;
  };
  switch (type) {
    case Type::BF16: return detail::from_bf16(read(std::uint16_t{}));
    case Type::F16: return detail::from_f16(read(std::uint16_t{}));
    case Type::U8: return read(std::uint8_t{});
    default: return read(float{});
  }
}

void store(Type type, void *array, std::size_t address, float x) {
  const auto write = [&](auto element) {
    std::memcpy(static_cast<std::byte *>(array) + address * sizeof element, &element, sizeof element);
  };
  switch (type) {
    case Type::BF16: return write(detail::to_bf16(x));
    case Type::F16: return write(detail::to_f16(x));
    case Type::U8: return write(static_cast<std::uint8_t>(x > 0 ? std::nearbyint(std::min(x, 255.0f)) : 0));
    default: return write(x);
  }
}

void widen(Type type, const void *array, std::size_t first, std::span<float> numbers) {
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = load(type, array, first + i);
}

void narrow(Type type, std::span<const float> numbers, void *array) {
  for (std::size_t i = 0; i < numbers.size(); ++i) store(type, array, i, numbers[i]);
}

}  // namespace primitiv::plan
