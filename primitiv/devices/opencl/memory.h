// Buffers on an OpenCL device, and the arguments that hand them to a kernel.
#pragma once

#include <span>

#include "primitiv/devices/gpu/submitter.h"
#include "primitiv/devices/opencl/driver.h"

namespace primitiv::devices::opencl {

/// What a queue shares with its buffers, which may outlive it.
struct Ledger {
  explicit Ledger(bool threaded) : submitter(threaded) {}

  std::atomic<std::uint64_t> finished_runs{0};
  std::atomic<std::size_t> bytes{0};
  gpu::Submitter submitter;
};

class Memory : public plan::Buffer {
 public:
  Memory(cl_mem made, std::size_t size, std::shared_ptr<Ledger> ledger)
      : handle(made), floats(size), ledger_(std::move(ledger)) {
    ledger_->bytes += floats * sizeof(float);
  }
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;
  /// The driver keeps a buffer for the commands that it has, but knows nothing of those still to be submitted.
  ~Memory() override {
    ledger_->submitter.await_all();
    ledger_->bytes -= floats * sizeof(float);
  }

  static Memory &of(const plan::Region &region) { return *static_cast<Memory *>(region.buffer); }
  bool is_busy() override { return last_run > ledger_->finished_runs; }

  const Handle<cl_mem, clReleaseMemObject> handle;
  const std::size_t floats;
  std::uint64_t last_run = 0;

 private:
  std::shared_ptr<Ledger> ledger_;
};

/// The values of a kernel's arguments, in order.
class Arguments {
 public:
  Arguments() { cells_.reserve(96); }

  void add(const Memory *memory);
  void add(u32 number) { add(&number, sizeof number); }
  void add(const void *bytes, std::size_t size);
  void add_buffers(const gpu::LoopSource &loop, std::span<const plan::Region> slots);
  void add_words(const gpu::LoopSource &loop, std::span<const plan::Region> slots, std::span<const u32> arguments);

  void apply(cl_kernel kernel) const;

 private:
  std::byte *append(std::size_t size);

  std::vector<std::uint64_t> cells_;  ///< For each argument its size in bytes, and then its value.
};

}  // namespace primitiv::devices::opencl
