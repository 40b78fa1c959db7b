// Pinned host memory, through which transfers pass so that a GPU can make them by itself.
#pragma once

#include <span>

#include "primitiv/devices/gpu/driver.h"
#include "primitiv/devices/thread_pool.h"

namespace primitiv::devices::gpu {

class Staging {
 public:
  static constexpr std::size_t PIECES = 8;

  /// A CPU needs no pinned memory, and gets none.
  explicit Staging(Driver &driver);

  bool is_pinned() const { return pinned_ != nullptr; }
  /// Copies `data`, which must fit a piece, into that piece and returns the copy. Without pinned memory, it returns
  /// `data`.
  std::span<const std::byte> stage(std::size_t piece, std::span<const std::byte> data);
  /// Room for a small download; none without pinned memory.
  std::span<std::byte> download_buffer() const;

  const std::size_t piece_bytes;

 private:
  std::byte *start_of(std::size_t piece) const { return static_cast<std::byte *>(pinned_.get()) + piece * piece_bytes; }

  Handle pinned_;
  cpu::ThreadPool copiers_;
};

}  // namespace primitiv::devices::gpu
