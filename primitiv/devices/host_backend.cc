// Allocates the buffers of host devices, within the memory that the process may use.
#include "primitiv/devices/host_backend.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdlib>

#include "primitiv/base/rounding.h"
#include "primitiv/devices/allowance.h"

namespace primitiv::devices {
namespace {

constexpr std::size_t LINE = 64;
/// Larger buffers bypass the heap, which keeps what is freed and cannot reuse it when sizes keep growing.
constexpr std::size_t MAX_HEAP_BYTES = 1 << 20;

std::atomic<std::size_t> total_bytes = 0;

}  // namespace

std::unique_ptr<plan::Buffer> HostBackend::allocate(std::size_t floats) {
  static const double usable_bytes = cpu::usable_memory();
  const std::size_t bytes = round_up(floats * sizeof(float), LINE);
  if (static_cast<double>(total_bytes + bytes) > usable_bytes) return nullptr;
  auto buffer = std::make_unique<HostBuffer>();
  void *data = bytes <= MAX_HEAP_BYTES
                   ? std::aligned_alloc(LINE, bytes)
                   : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == nullptr || data == MAP_FAILED) return nullptr;
  buffer->data = static_cast<float *>(data);
  buffer->bytes = bytes;
  total_bytes += bytes;
  return buffer;
}

HostBackend::HostBuffer::~HostBuffer() {
  total_bytes -= bytes;
  bytes <= MAX_HEAP_BYTES ? std::free(data) : void(munmap(data, bytes));
}

}  // namespace primitiv::devices
