// The order of work on a device: runs in flight, uploads that overlap them, and reads.
#pragma once

#include "primitiv/devices/gpu/compiler.h"
#include "primitiv/devices/gpu/memory.h"
#include "primitiv/devices/gpu/staging.h"

namespace primitiv::devices::gpu {

class Queue {
 public:
  explicit Queue(std::unique_ptr<Driver> opened);
  Queue(const Queue &) = delete;
  Queue &operator=(const Queue &) = delete;
  ~Queue();

  /// Null if memory is short.
  std::unique_ptr<Memory> allocate(std::size_t floats);
  /// Replaces `memory` by a larger one unless it holds `floats`. Throws if memory is short.
  Memory &reserve(std::unique_ptr<Memory> &memory, std::size_t floats);
  /// Room for a product's partial sums, which the next product may overwrite.
  Memory &workspace(std::size_t floats) { return reserve(workspace_, floats); }
  /// Room for two TMA descriptors of 128 bytes for each compute unit.
  Memory &tensor_maps() { return reserve(tensor_maps_, 64 * hardware.units); }
  /// Counters that are zero before and after each launch.
  Memory &counters(std::size_t count);

  /// Does not wait for queued kernels, but precedes all later ones. `data` may be changed once this returns.
  void upload(const Memory &to, std::size_t offset, std::span<const std::byte> data);
  /// Starts to copy a few floats to the host, after the launches so far in this run. Until the next run or upload, a
  /// `download` of those floats waits only for that copy.
  void prefetch(const Memory &from, std::size_t offset, std::size_t floats);
  void download(const Memory &from, std::size_t offset, std::span<float> data);
  /// Within a run the launch is deferred, and its failure stops the queue until `recover`. Outside one, it throws.
  void launch(Launch launch);
  /// As `Driver::multiply`.
  u32 multiply(const plan::Product &product, Location a, Location b, Location c);
  void finish();
  /// As `Backend::ticket` and `Backend::recover`.
  std::uint64_t ticket() const { return submitter_.ticket(); }
  std::optional<plan::DroppedWork> recover();

  /// Starts a run that touches `slots`, once few enough are in flight. Returns a buffer that holds `words`.
  Memory &begin_run(std::span<const plan::Region> slots, std::span<const u32> words);
  void end_run();

  const std::unique_ptr<Driver> driver;
  const Hardware &hardware;
  Compiler compiler;
  std::function<void()> release_idle = [] {};

 private:
  static constexpr std::size_t FRAMES = 3, PIECES = Staging::PIECES;

  struct Prefetch {
    const Memory *memory = nullptr;
    std::size_t offset = 0, floats = 0;
    std::uint64_t ticket = 0;
  };

  std::uint64_t post_held_launches(Handle *end);
  void check_health() const;
  void drain();
  template <typename Wait>
  void check_accepted_work(const Wait &wait);
  void await(const Handle &event);

  std::shared_ptr<MemoryAccounting> accounting_;
  Submitter &submitter_;
  std::unique_ptr<Memory> words_, workspace_, tensor_maps_, counters_;

  // The runs in flight. Their events and host data belong to the submitter's thread. Other threads may use them only
  // after that thread has run the command that sets them.
  std::uint64_t runs_ = 0;
  std::atomic<bool> damaged_{false};  ///< Work that the driver had accepted failed, so any buffer may be wrong.
  std::array<std::uint64_t, FRAMES> run_tickets_ = {};
  std::array<std::vector<u32>, FRAMES> run_words_;
  std::array<Handle, FRAMES> run_ends_;

  // The current run. Its launches reach the driver together, which may replay them as one command.
  bool defers_ = false, ran_new_kernel_ = false;
  std::vector<Launch> held_;
  Prefetch prefetch_;
  Handle prefetch_end_;

  // Uploads use the pieces of the staging buffer in turn.
  Staging staging_;
  std::size_t pieces_ = 0;
  std::array<std::uint64_t, PIECES> piece_tickets_ = {};
  std::array<std::uint64_t, PIECES> piece_runs_ = {};  ///< The runs that came before each.
  std::array<Handle, PIECES> piece_ends_;
};

}  // namespace primitiv::devices::gpu
