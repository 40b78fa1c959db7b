// Device memory and the order of work. Kernels run on one queue; uploads overlap them on another.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "primitiv/devices/opencl/compiler.h"

namespace primitiv::devices::opencl {

/// What a queue shares with its buffers, which may outlive it.
struct Ledger {
  std::uint64_t finished_runs = 0;
  std::atomic<std::size_t> bytes{0};
};

class Memory : public plan::Buffer {
 public:
  Memory(cl_mem made, std::size_t size, std::shared_ptr<Ledger> ledger);
  Memory(const Memory &) = delete;
  Memory &operator=(const Memory &) = delete;
  ~Memory() override { ledger_->bytes -= floats * sizeof(float); }

  static Memory &of(const plan::Region &region) { return *static_cast<Memory *>(region.buffer); }
  bool is_busy() override { return last_run > ledger_->finished_runs; }

  const Handle<cl_mem, clReleaseMemObject> handle;
  const std::size_t floats;
  std::uint64_t last_run = 0;

 private:
  std::shared_ptr<Ledger> ledger_;
};

/// Sets a kernel's arguments in order.
class Arguments {
 public:
  explicit Arguments(const Kernel &kernel) : kernel_(kernel.handle.get()) {}

  Arguments &add(const Memory *memory) {
    cl_mem handle = memory != nullptr ? memory->handle.get() : nullptr;
    return add(&handle, sizeof(cl_mem));
  }
  Arguments &add(u32 number) { return add(&number, sizeof number); }
  Arguments &add(const void *bytes, std::size_t size);
  Arguments &add_buffers(const gpu::LoopSource &loop, std::span<const plan::Region> slots);
  Arguments &add_words(const gpu::LoopSource &loop, std::span<const plan::Region> slots,
                       std::span<const u32> arguments);

 private:
  cl_kernel kernel_;
  cl_uint count_ = 0;
};

class Queue {
 public:
  explicit Queue(Hardware device);
  Queue(const Queue &) = delete;
  Queue &operator=(const Queue &) = delete;
  ~Queue();

  /// Null if memory is short.
  std::unique_ptr<Memory> allocate(std::size_t floats);
  /// Replaces `memory` by a larger one unless it holds `floats`. Throws if memory is short.
  Memory &reserve(std::unique_ptr<Memory> &memory, std::size_t floats);
  /// Room for a product's partial sums, which the next product may overwrite.
  Memory &workspace(std::size_t floats) { return reserve(workspace_, floats); }
  /// Words that are zero before and after each launch.
  Memory &counters(std::size_t count);

  /// Does not wait for queued kernels, but precedes all later ones. `data` may be changed once this returns.
  void upload(const Memory &to, std::size_t offset, std::span<const std::byte> data);
  void download(const Memory &from, std::size_t offset, std::span<float> data);
  void launch(Kernel &kernel, std::size_t groups, u32 group_size);
  /// Lets a library queue work: `enqueue(queue, event)` sets the event unless that is null.
  void launch_foreign(const std::function<void(cl_command_queue, cl_event *)> &enqueue);
  void finish();

  /// Starts a run that touches `slots`, once few enough are in flight. Returns a buffer that holds `words`.
  /// Unless `events` is null, each launch of the run appends one that has profiling times.
  Memory &begin_run(std::span<const plan::Region> slots, std::span<const u32> words, std::vector<Event> *events);
  void end_run();

  const Hardware hardware;
  Compiler compiler;

 private:
  using CommandQueue = Handle<cl_command_queue, clReleaseCommandQueue>;

  struct Frame {
    std::unique_ptr<Memory> words;
    Event end;
  };

  CommandQueue make_queue(cl_command_queue_properties properties) const;
  void await_uploads();

  cl_context context_;
  CommandQueue kernels_, uploads_;
  std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
  std::unique_ptr<Memory> workspace_, counters_;

  std::array<Frame, 3> frames_;
  std::uint64_t runs_ = 0;
  bool ran_new_kernel_ = false;

  // Uploads pass through a ring of pinned pieces, from which the GPU copies by itself.
  Handle<cl_mem, clReleaseMemObject> pinned_;
  std::byte *pinned_bytes_ = nullptr;
  std::array<Event, 8> pieces_;
  std::size_t pieces_used_ = 0;
  cl_event last_upload_ = nullptr;  ///< Null once the kernels' queue follows it.

  bool profiles_ = false;
  std::vector<Event> *recorded_ = nullptr;
};

}  // namespace primitiv::devices::opencl
