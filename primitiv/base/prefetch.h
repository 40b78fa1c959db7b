// Software prefetching, for loops that know which memory they will read next.
#pragma once

#include <cstddef>
#include <cstdint>

namespace primitiv::detail {

inline constexpr std::size_t CACHE_LINE = 64;

/// Starts to load what lies so many bytes from an address. Neither need be valid.
inline void prefetch(const void *address, std::ptrdiff_t distance = 0) {
  __builtin_prefetch(reinterpret_cast<const void *>(reinterpret_cast<std::uintptr_t>(address) + distance));
  asm volatile("");  // GCC drops the calls of a function that only prefetches.
}

}  // namespace primitiv::detail
