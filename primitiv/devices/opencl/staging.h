// Pinned host memory, through which uploads pass so that a GPU can fetch them by itself.
#pragma once

#include <span>

#include "primitiv/devices/opencl/driver.h"
#include "primitiv/devices/thread_pool.h"

namespace primitiv::devices::opencl {

class Staging {
 public:
  static constexpr std::size_t PIECES = 8;

  /// `queue` carries the uploads, and must outlive this. A CPU needs no pinned memory, and gets none.
  Staging(const Hardware &hardware, cl_command_queue queue);
  Staging(const Staging &) = delete;
  Staging &operator=(const Staging &) = delete;
  ~Staging();

  bool is_pinned() const { return pinned_ != nullptr; }
  /// Where the driver may read `data`, which must fit a piece: in that piece, or without pinned memory where it is.
  const std::byte *stage(std::size_t piece, std::span<const std::byte> data);

  const std::size_t piece_bytes;

 private:
  cl_command_queue queue_;
  Handle<cl_mem, clReleaseMemObject> pinned_;
  std::byte *bytes_ = nullptr;
  cpu::ThreadPool copiers_;
};

}  // namespace primitiv::devices::opencl
