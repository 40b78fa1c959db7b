// All that a device must supply. The runtime calls a backend under one lock; only buffers die outside it.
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
  /// A result of `awaited_floats` whole cells that will be downloaded next. That need not wait for the steps after its
  /// last writer.
  Address awaited = {};
  u32 awaited_floats = 0;
};

/// Queued work that never ran, because the driver refused its first command: that of the tickets from `first` to
/// `last`.
struct Loss {
  std::uint64_t first, last;
  std::string cause;
};

/// A program made ready for one device.
class Executable {
 public:
  explicit Executable(Plan made) : plan(std::move(made)) {}
  virtual ~Executable() = default;
  /// Queues the steps in order, and returns the number of launches. Bounds the work in flight.
  virtual u32 run(const Bindings &bindings) = 0;
  /// Whether a run that throws leaves its inputs as they were, so that parts of it can be tried again.
  virtual bool spares_inputs() const { return false; }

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

  /// Rises with each upload and each run, where their failure may show only later.
  virtual std::uint64_t ticket() const { return 0; }
  /// After such a failure, says what was lost and accepts work again.
  virtual std::optional<Loss> recover() { return std::nullopt; }
  /// Frees the pool's idle buffers. For a backend that is short of memory of its own, outside `allocate`.
  std::function<void()> release_idle = [] {};

  /// The arithmetic that products get when `wanted` is asked for.
  virtual Precision precision_for(Precision /*wanted*/) const { return Precision::FP32; }
  /// From what length of their sides products of such operands want aligned matrices and interleaved images, as tensor
  /// cores do. If never, this is 0, and the backend does not get the forms PATCHES_AS_A and PATCHES_AS_B.
  virtual u32 least_tensor_side(Type /*operands*/, Precision /*precision*/) const { return 0; }
  /// Into how many parts it would cut the sums of a depthwise product: 1 unless that is a gradient, and 0 if it does
  /// not take the product.
  virtual u32 depthwise_parts(const Product & /*product*/) const { return 0; }
  /// Whether large products of such operands are much faster if k is consecutive in both.
  virtual bool prefers_along_k(Type /*operands*/, Precision /*precision*/) const { return false; }
  /// Whether it takes this attention and its gradient as instructions. The strides are not yet known.
  virtual bool attends(const Attention & /*attention*/) const { return false; }
  /// Whether it takes a sorting as an instruction.
  virtual bool sorts() const { return false; }
  /// Whether a graph should batch its alike operations. The oracle takes them one by one.
  virtual bool wants_batches() const { return true; }
  /// The fewest instructions that are worth a run of their own, where nothing waits for them.
  virtual std::size_t shortest_run() const { return 0; }
  /// Kernels compiled from source so far.
  virtual std::uint64_t compilations() const { return 0; }
};

}  // namespace primitiv::plan
