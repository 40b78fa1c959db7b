// Buffers on a device, and how a generated kernel is handed them.
#pragma once

#include "primitiv/devices/gpu/driver.h"
#include "primitiv/devices/gpu/submitter.h"

namespace primitiv::devices::gpu {

/// Counts the bytes that a device has allocated and the runs that have ended. A queue shares it with its buffers, which
/// may outlive the queue.
struct MemoryAccounting {
  explicit MemoryAccounting(bool threaded) : submitter(threaded) {}

  std::atomic<std::uint64_t> finished_runs{0};
  std::atomic<std::size_t> bytes{0};
  Submitter submitter;
};

class Memory : public plan::Buffer {
 public:
  Memory(Handle made, std::size_t size, std::shared_ptr<MemoryAccounting> accounting)
      : floats(size), handle_(std::move(made)), accounting_(std::move(accounting)) {
    accounting_->bytes += floats * sizeof(float);
  }
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;
  /// The driver keeps a buffer for the commands that it has, but knows nothing of those still to be submitted.
  ~Memory() override {
    accounting_->submitter.await_all();
    accounting_->bytes -= floats * sizeof(float);
  }

  static Memory &of(const plan::Region &region) { return *static_cast<Memory *>(region.buffer); }
  bool is_busy() override { return last_run > accounting_->finished_runs; }
  /// The driver's handle, as a kernel argument.
  void *buffer() const { return handle_.get(); }
  Location at(std::size_t offset) const { return {buffer(), offset * sizeof(float)}; }

  const std::size_t floats;
  std::uint64_t last_run = 0;

 private:
  Handle handle_;
  std::shared_ptr<MemoryAccounting> accounting_;
};

inline constexpr void *NO_BUFFER = nullptr;

/// These add a loop's buffers, and the structure of its scalar arguments, to the arguments of a launch.
void add_buffers(Arguments &list, const LoopSource &loop, std::span<const plan::Region> slots);
void add_scalars(Arguments &list, const LoopSource &loop, std::span<const plan::Region> slots,
                 std::span<const u32> arguments);

}  // namespace primitiv::devices::gpu
