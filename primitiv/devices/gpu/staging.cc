// Copies uploads into pinned memory, with several threads if they are large.
#include "primitiv/devices/gpu/staging.h"

#include <algorithm>
#include <bit>
#include <cstring>
#ifdef __SSE2__
#include <emmintrin.h>

#include "primitiv/base/rounding.h"
#endif

namespace primitiv::devices::gpu {
namespace {

constexpr std::size_t MAX_PIECE_BYTES = 4 << 20, SHARE_OF_MEMORY = 64, DOWNLOAD_BYTES = 64 << 10;
// One core fills pinned memory at a quarter of the rate at which a GPU empties it. But a thread that spins while it
// waits for work slows the driver's calls, so only a few threads copy.
constexpr u32 MAX_COPIERS = 4, CORES_PER_COPIER = 3;
constexpr std::size_t COPIED_BYTES = 1 << 14;
constexpr double COPY_CYCLES_PER_BYTE = 0.0625;

// Only the device reads the copy, so it need not pass through the cache. `to` is aligned to 16 bytes.
void copy_past_cache(std::byte *to, const std::byte *from, std::size_t bytes) {
  std::size_t done = 0;
#ifdef __SSE2__
  for (; done + 64 <= bytes; done += 64) {
    const auto *source = reinterpret_cast<const __m128i *>(from + done);
    auto *line = reinterpret_cast<__m128i *>(to + done);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) _mm_stream_si128(line + i, _mm_loadu_si128(source + i));
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace

Staging::Staging(Driver &driver)
    : piece_bytes(std::min(MAX_PIECE_BYTES, std::bit_floor(driver.hardware.memory_bytes / SHARE_OF_MEMORY / PIECES))),
      pinned_(driver.hardware.serial ? nullptr : driver.pin(PIECES * piece_bytes + DOWNLOAD_BYTES)),
      copiers_(std::clamp(cpu::usable_cores() / CORES_PER_COPIER, 1U, MAX_COPIERS)) {}

std::span<std::byte> Staging::download_buffer() const {
  return is_pinned() ? std::span(start_of(PIECES), DOWNLOAD_BYTES) : std::span<std::byte>();
}

std::span<const std::byte> Staging::stage(std::size_t piece, std::span<const std::byte> data) {
  if (!is_pinned()) return data;
  std::byte *const staged = start_of(piece);
  const auto count = static_cast<u32>(divide_up(data.size(), COPIED_BYTES));
  copiers_.for_each(count, COPY_CYCLES_PER_BYTE * static_cast<double>(data.size()), [&](u32, u32 item) {
    const std::size_t start = item * COPIED_BYTES;
    copy_past_cache(staged + start, &data[start], std::min(COPIED_BYTES, data.size() - start));
  });
  return {staged, data.size()};
}

}  // namespace primitiv::devices::gpu
