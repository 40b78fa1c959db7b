// The interface that a device implements. The runtime makes all calls to a backend under one lock. Only buffers are
// destroyed outside that lock.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "primitiv/plan/plan.h"

namespace primitiv::plan {

/// Device memory. It may outlive its backend, and may be destroyed while queued work still uses it.
class Buffer {
 public:
  virtual ~Buffer() = default;
  /// Whether queued work may still touch it.
  virtual bool is_busy() { return false; }
};

struct Region {
  Buffer *buffer = nullptr;
  u32 offset = 0;  ///< In cells. No address within a buffer reaches 2^32.
};

/// When one launch ran, on the host's steady clock.
struct Timing {
  u32 first_step, steps;
  std::chrono::steady_clock::time_point start, end;
};

/// What varies between runs of a plan. It is valid only during the call.
struct Bindings {
  std::span<const Region> slots;  ///< As Plan::slots. Slot 0 is empty: the backend supplies it from `host_data`.
  std::span<const float> host_data;
  std::span<const u32> arguments;
  std::vector<Timing> *timings = nullptr;  ///< If set, the run is waited for and its launches are appended.
  /// The result that will be downloaded next, and its size in cells. A backend may start that download right after the
  /// last step that writes the result.
  Address awaited = {};
  u32 awaited_floats = 0;
};

/// Queued work that never ran, because the driver refused its first command. It has the tickets from `first` to `last`.
struct DroppedWork {
  std::uint64_t first, last;
  std::string cause;
};

/// A program made ready for one device.
class Executable {
 public:
  explicit Executable(Plan made) : plan(std::move(made)) {}
  virtual ~Executable() = default;
  /// Queues the steps, and returns the number of launches. It may wait, so that only a few runs are in flight.
  virtual u32 run(const Bindings &bindings) = 0;
  /// Whether a run that throws leaves its inputs unchanged, so that the runtime can retry parts of the program.
  virtual bool preserves_inputs_on_failure() const { return false; }

  const Plan plan;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// One line that names the hardware.
  virtual std::string description() const = 0;
  /// Returns null if memory is short or `floats` is above the largest buffer.
  virtual std::unique_ptr<Buffer> allocate(std::size_t floats) = 0;
  /// Fills a region of a buffer that is not busy. `data` may be changed as soon as this returns.
  virtual void upload(Region to, std::span<const float> data) = 0;
  /// Waits for queued work, then reads.
  virtual void download(Region from, std::span<float> data) = 0;
  virtual std::unique_ptr<Executable> prepare(Program program) = 0;
  virtual void wait() {}

  /// The number of the latest upload or run. A backend needs it only if such work can fail after its call has returned.
  virtual std::uint64_t ticket() const { return 0; }
  /// After such a failure, returns the work that was dropped, and accepts new work again.
  virtual std::optional<DroppedWork> recover() { return std::nullopt; }
  /// The runtime sets this to free the pool's idle buffers. A backend calls it when it lacks memory outside `allocate`.
  std::function<void()> release_idle = [] {};

  /// The arithmetic that products get when `wanted` is asked for.
  virtual Precision precision_for(Precision /*wanted*/) const { return Precision::FP32; }
  /// The shortest side from which a product of such operands should get aligned matrices and channels-last images, as
  /// tensor cores need. A backend that returns 0 never gets the forms PATCHES_AS_A and PATCHES_AS_B.
  virtual u32 least_tensor_side(Type /*operands*/, Precision /*precision*/) const { return 0; }
  /// The number of partial sums into which the backend splits a depthwise product. It is 1 unless the product is a
  /// gradient, and 0 if the backend has no kernel for the product.
  virtual u32 depthwise_parts(const Product & /*product*/) const { return 0; }
  /// Whether large products of such operands are much faster if k is consecutive in both.
  virtual bool prefers_along_k(Type /*operands*/, Precision /*precision*/) const { return false; }
  /// Whether the backend has a fused kernel for this attention. The strides are not yet known.
  virtual bool supports_attention(const Attention & /*attention*/) const { return false; }
  /// Whether the backend has a kernel for SORT instructions.
  virtual bool supports_sort() const { return false; }
  /// Whether large scatters run faster if they are given the order that sorts their indices.
  virtual bool wants_sorted_scatters() const { return false; }
  /// Whether a graph should batch its operations automatically. The reference device runs them one by one.
  virtual bool wants_batches() const { return true; }
  /// The fewest instructions that are worth a run of their own when nothing waits for their results.
  virtual std::size_t shortest_run() const { return 0; }
  /// Kernels compiled from source so far.
  virtual std::uint64_t compilations() const { return 0; }
};

}  // namespace primitiv::plan
