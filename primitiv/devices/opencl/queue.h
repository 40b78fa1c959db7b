// The order of work on a device. Kernels run on one of the driver's queues; uploads overlap them on another.
#pragma once

#include "primitiv/devices/opencl/compiler.h"
#include "primitiv/devices/opencl/memory.h"
#include "primitiv/devices/opencl/staging.h"

namespace primitiv::devices::opencl {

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
  /// Within a run the launch is deferred, and its failure stops the queue until `recover`. Outside one, it throws.
  void launch(std::shared_ptr<Kernel> kernel, Arguments arguments, std::size_t groups, u32 group_size);
  /// Lets a library queue work: it gets the queue, and an event to set unless that is null.
  void launch_foreign(const std::function<void(cl_command_queue, cl_event *)> &enqueue_foreign);
  void finish();
  /// As a backend's.
  std::uint64_t ticket() const { return submitter_.ticket(); }
  std::optional<plan::Loss> recover();

  /// Starts a run that touches `slots`, once few enough are in flight. Returns a buffer that holds `words`.
  /// Unless `events` is null, each launch of the run appends one that has profiling times.
  Memory &begin_run(std::span<const plan::Region> slots, std::span<const u32> words, std::vector<Event> *events);
  void end_run();

  const Hardware hardware;
  Compiler compiler;
  std::function<void()> release_idle = [] {};

 private:
  using CommandQueue = Handle<cl_command_queue, clReleaseCommandQueue>;

  static constexpr std::size_t FRAMES = 3, PIECES = Staging::PIECES;

  struct Launch {
    std::shared_ptr<Kernel> kernel;
    Arguments arguments;
    std::size_t groups, group_size;
  };

  CommandQueue make_queue(cl_command_queue_properties properties) const;
  void post_held_launches(Event *end);
  void settle();
  void check_accepted_work(cl_int status);
  // These three belong to the submitter, as do the events and the runs' words below. Others may use them after
  // `settle`.
  Event enqueue(const Launch &launch, bool wants_event);
  void follow_uploads();
  void await(Event &event);

  cl_context context_;
  CommandQueue kernels_, uploads_;
  std::shared_ptr<Ledger> ledger_;
  gpu::Submitter &submitter_;
  std::unique_ptr<Memory> words_, workspace_, counters_;

  // The runs in flight.
  std::uint64_t runs_ = 0;
  std::atomic<bool> damaged_{false};  ///< Work that the driver had accepted failed, so any buffer may be wrong.
  std::array<std::uint64_t, FRAMES> run_tickets_ = {};
  std::array<std::vector<u32>, FRAMES> run_words_;
  std::array<Event, FRAMES> run_ends_;

  // The current run. Its launches are posted together, and the last one's event marks the end for free.
  bool defers_ = false, ran_new_kernel_ = false, profiles_ = false;
  std::vector<Launch> held_;
  std::vector<Event> *recorded_ = nullptr;

  // Uploads take the pieces in turn.
  Staging staging_;
  std::size_t pieces_ = 0;
  std::array<std::uint64_t, PIECES> piece_tickets_ = {};
  std::array<Event, PIECES> piece_ends_;
  cl_event last_upload_ = nullptr;  ///< Null once the kernels' queue follows it.
};

}  // namespace primitiv::devices::opencl
