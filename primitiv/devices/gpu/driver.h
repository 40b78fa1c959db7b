// All that the GPU back end asks of OpenCL or CUDA. A driver has two queues, each in order: one for uploads, and one
// for everything else. Every failure is an Error.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>

#include "primitiv/devices/gpu/arguments.h"
#include "primitiv/devices/gpu/hardware.h"

namespace primitiv::devices::gpu {

/// Owns an object of a driver: a buffer, a kernel or an event. It may outlive the driver, and queued work may still use
/// it when it dies.
using Handle = std::shared_ptr<void>;

struct Kernel {
  Handle handle;                ///< Null until it is built.
  u32 largest_group = ~u32{0};  ///< 0 if it failed, or needs more local memory than the device has.
  std::string failure = {};
  u32 dynamic_bytes = 0;  ///< The local memory that each launch must ask for.
  bool has_run = false, is_verified = false;
  bool was_reported = false;  ///< Whether the log has said why it cannot run.
};

/// Compiled kernels.
class Module {
 public:
  virtual ~Module() = default;
  /// `local_bytes` is the size of the kernel's LOCAL_MEMORY, which CUDA provides at each launch.
  virtual Kernel kernel(const std::string &name, u32 local_bytes) const = 0;
  /// What `Driver::load` takes; empty if the driver gives nothing.
  virtual std::string binary() const = 0;
};

struct Launch {
  std::shared_ptr<Kernel> kernel;
  Arguments arguments;
  std::size_t groups = 0;
  u32 group_size = 0;

  bool operator==(const Launch &) const = default;
};

/// A place in a buffer.
struct Location {
  void *buffer = nullptr;
  std::size_t byte = 0;
};

/// A matrix of `count` lines of `length` elements, which start `leading` elements apart at multiples of 16 bytes.
struct MatrixLines {
  Location start;
  plan::Type type;
  u32 length, count, leading;
};

/// A TMA descriptor of a matrix. One copy fetches 128 bytes from each of 64 lines, fills what lies past the edges with
/// zeros, and rounds floats to TF32.
struct alignas(64) TensorMap {
  std::byte bytes[128];
};

/// When a launch ran, on a clock of the device.
struct Interval {
  std::chrono::nanoseconds start, end;
};

/// One thread at a time queues work. Others may meanwhile compile, load, allocate and wait for an event.
class Driver {
 public:
  explicit Driver(Hardware device) : hardware(std::move(device)) {}
  virtual ~Driver() = default;

  /// How many threads should `compile` at once, and how many kernels should be joined for each call.
  struct Compiling {
    u32 threads, kernels;
  };
  virtual Compiling compiling() const = 0;
  /// `registers` limits those of a work-item, unless it is 0. The error holds the compiler's log.
  virtual std::unique_ptr<Module> compile(const std::string &source, u32 registers) = 0;
  virtual std::unique_ptr<Module> load(const std::string &binary, u32 registers) = 0;

  /// Null if memory is short.
  virtual Handle allocate(std::size_t bytes) = 0;
  /// Host memory that the device can reach by itself.
  virtual Handle pin(std::size_t bytes) = 0;

  // These queue work. Host memory must stay as it is until that is done. Given an `end`, they start the work and set
  // the event that marks its end.

  /// Does not wait for queued kernels, but precedes all later work.
  virtual void upload(Location to, std::span<const std::byte> data, Handle &end) = 0;
  virtual void write(Location to, std::span<const std::byte> data) = 0;
  /// Without an `end`, it waits for the data.
  virtual void read(Location from, std::span<std::byte> data, Handle *end) = 0;
  /// There may be no launches.
  virtual void launch(std::span<const Launch> launches, Handle *end) = 0;

  /// Whether there is a library for `multiply`.
  virtual bool has_clblast() const { return false; }
  /// Stores a batched matrix product densely in `c`, and returns the number of launches.
  virtual u32 multiply(const plan::Product & /*product*/, Location /*a*/, Location /*b*/, Location /*c*/) { return 0; }

  /// Empty unless the driver makes tensor maps on the host. Kernels then write their own.
  virtual std::optional<TensorMap> map_matrix(const MatrixLines & /*matrix*/) const { return std::nullopt; }

  /// These two throw if the work failed.
  virtual void wait(const Handle &event) = 0;
  virtual void finish() = 0;

  /// Times each launch between the two calls, both of which follow a `finish`.
  virtual void start_timing() = 0;
  virtual std::vector<Interval> stop_timing() = 0;

  const Hardware hardware;
};

/// Call this once a driver has started. When `exit` is about to unload the driver, all posted commands are finished
/// first. From then on `is_exiting` is true, and the driver's objects must be abandoned, not released.
void watch_for_exit();
bool is_exiting();

}  // namespace primitiv::devices::gpu
