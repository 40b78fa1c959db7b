// Implements gpu::Driver with CUDA's driver API: modules, memory, two streams and events.
#include "primitiv/devices/cuda/driver.h"

#include <utility>

#include "primitiv/devices/cuda/hardware.h"
#include "primitiv/devices/cuda/replay.h"

namespace primitiv::devices::cuda {
namespace {

using gpu::Handle;
using gpu::Location;
using plan::u32;

constexpr unsigned NON_BLOCKING_STREAM = 1, TIMED_EVENT = 0, UNTIMED_EVENT = 2;
constexpr int LARGEST_GROUP = 0, MAX_DYNAMIC_BYTES = 8;
// For tensor maps.
constexpr int UINT16 = 1, TFLOAT32 = 11, NO_INTERLEAVE = 0, SWIZZLE_128_BYTES = 3, NO_PROMOTION = 0, FILL_ZEROS = 0;
constexpr u32 BOX_LINE_BYTES = 128, BOX_LINES = 64;

void *address_of(Location location) { return static_cast<std::byte *>(location.buffer) + location.byte; }

class Module : public gpu::Module {
 public:
  Module(void *context, std::string image) : context_(context), image_(std::move(image)) {
    const ContextGuard guard(context);
    void *module = nullptr;
    check(api().cuModuleLoadData(&module, image_.c_str()), "loading a kernel");
    module_ = own(context, module, api().cuModuleUnload, Release::WHEN_IDLE);
  }

  gpu::Kernel kernel(const std::string &name, u32 local_bytes) const override {
    const ContextGuard guard(context_);
    void *function = nullptr;
    int group = 0;
    check(api().cuModuleGetFunction(&function, module_.get(), name.c_str()), "finding a kernel");
    check(api().cuFuncGetAttribute(&group, LARGEST_GROUP, function), "querying a kernel");
    const Status status = api().cuFuncSetAttribute(function, MAX_DYNAMIC_BYTES, static_cast<int>(local_bytes));
    const bool fits = status != INVALID_VALUE;
    if (fits) check(status, "granting a kernel its shared memory");
    return {.handle = Handle(module_, function),
            .largest_group = fits ? static_cast<u32>(group) : 0,
            .dynamic_bytes = local_bytes};
  }

  std::string binary() const override { return image_; }

 private:
  void *context_;
  std::string image_;
  Handle module_;
};

class Driver : public gpu::Driver {
 public:
  explicit Driver(gpu::Hardware found)
      : gpu::Driver(std::move(found)),
        context_(context_of(hardware.ordinal)),
        nvrtc_(compiler_for(hardware.ordinal)),
        kernels_(make_stream()),
        uploads_(make_stream()),
        replayer_(context_, nvrtc_.target() >= 90 && cu_.cuGraphAddDependencies_v2 != nullptr) {}

  // Each thread takes a few hundred megabytes.
  Compiling compiling() const override { return {.threads = 16, .kernels = 1}; }
  std::unique_ptr<gpu::Module> compile(const std::string &source, u32 registers) override {
    return load(nvrtc_.compile(source, registers), registers);
  }
  std::unique_ptr<gpu::Module> load(const std::string &binary, u32 /*registers*/) override {
    return std::make_unique<Module>(context_, binary);
  }

  Handle allocate(std::size_t bytes) override {
    const ContextGuard guard(context_);
    void *address = nullptr;
    const Status status = cu_.cuMemAlloc_v2(&address, bytes);
    if (status == OUT_OF_MEMORY) return nullptr;
    check(status, "allocating memory");
    return own(context_, address, cu_.cuMemFree_v2, Release::WHEN_IDLE);
  }

  Handle pin(std::size_t bytes) override {
    const ContextGuard guard(context_);
    void *address = nullptr;
    check(cu_.cuMemHostAlloc(&address, bytes, 0), "allocating pinned memory");
    return own(context_, address, cu_.cuMemFreeHost, Release::WHEN_IDLE);
  }

  void upload(Location to, std::span<const std::byte> data, Handle &end) override {
    const ContextGuard guard(context_);
    check(cu_.cuMemcpyHtoDAsync_v2(address_of(to), data.data(), data.size(), uploads_.get()), "uploading");
    record(end, uploads_);
    last_upload_ = end;
  }

  void write(Location to, std::span<const std::byte> data) override {
    const ContextGuard guard(context_);
    check(cu_.cuMemcpyHtoDAsync_v2(address_of(to), data.data(), data.size(), kernels_.get()), "uploading");
  }

  void read(Location from, std::span<std::byte> data, Handle *end) override {
    const ContextGuard guard(context_);
    follow_uploads();
    check(cu_.cuMemcpyDtoHAsync_v2(data.data(), address_of(from), data.size(), kernels_.get()), "reading a result");
    if (end != nullptr) return record(*end, kernels_);
    check(cu_.cuStreamSynchronize(kernels_.get()), "queued work");
  }

  void launch(std::span<const gpu::Launch> launches, Handle *end) override {
    const ContextGuard guard(context_);
    follow_uploads();
    if (is_timing_) {
      for (const gpu::Launch &launch : launches) {
        record(timed_.emplace_back(), kernels_, TIMED_EVENT);
        launch_alone(launch, kernels_.get());
        record(timed_.emplace_back(), kernels_, TIMED_EVENT);
      }
    } else {
      replayer_.launch(launches, kernels_.get());
    }
    if (end != nullptr) record(*end, kernels_);
  }

  std::optional<gpu::TensorMap> map_matrix(const gpu::MatrixLines &matrix) const override {
    const ContextGuard guard(context_);
    const u32 element_bytes = bytes_of(matrix.type);
    const std::uint64_t sizes[] = {matrix.length, matrix.count}, stride = std::uint64_t{matrix.leading} * element_bytes;
    const unsigned box[] = {BOX_LINE_BYTES / element_bytes, BOX_LINES}, steps[] = {1, 1};
    gpu::TensorMap map{};
    check(
        cu_.cuTensorMapEncodeTiled(&map, is_narrow(matrix.type) ? UINT16 : TFLOAT32, 2, address_of(matrix.start), sizes,
                                   &stride, box, steps, NO_INTERLEAVE, SWIZZLE_128_BYTES, NO_PROMOTION, FILL_ZEROS),
        "making a tensor map");
    return map;
  }

  void wait(const Handle &event) override {
    const ContextGuard guard(context_);
    check(cu_.cuEventSynchronize(event.get()), "queued work");
  }

  void finish() override {
    const ContextGuard guard(context_);
    for (const Handle &stream : {uploads_, kernels_}) check(cu_.cuStreamSynchronize(stream.get()), "queued work");
    last_upload_.reset();
  }

  void start_timing() override {
    timed_.clear();
    is_timing_ = true;
  }

  std::vector<gpu::Interval> stop_timing() override {
    is_timing_ = false;
    const ContextGuard guard(context_);
    const auto time_of = [&](const Handle &event) {
      float milliseconds = 0;
      check(cu_.cuEventElapsedTime(&milliseconds, timed_[0].get(), event.get()), "reading a kernel's time");
      return std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double, std::milli>(milliseconds));
    };
    std::vector<gpu::Interval> intervals;
    for (std::size_t i = 0; i < timed_.size(); i += 2)
      intervals.push_back({time_of(timed_[i]), time_of(timed_[i + 1])});
    return intervals;
  }

 private:
  Handle make_stream() const {
    const ContextGuard guard(context_);
    void *stream = nullptr;
    check(cu_.cuStreamCreate(&stream, NON_BLOCKING_STREAM), "creating a stream");
    return own(context_, stream, cu_.cuStreamDestroy_v2);
  }

  // An event is recorded again and again.
  void record(Handle &event, const Handle &stream, unsigned flags = UNTIMED_EVENT) const {
    if (event == nullptr) {
      void *made = nullptr;
      check(cu_.cuEventCreate(&made, flags), "creating an event");
      event = own(context_, made, cu_.cuEventDestroy_v2);
    }
    check(cu_.cuEventRecord(event.get(), stream.get()), "recording an event");
  }

  void follow_uploads() {
    if (last_upload_) check(cu_.cuStreamWaitEvent(kernels_.get(), last_upload_.get(), 0), "waiting for an upload");
    last_upload_.reset();
  }

  const Api &cu_ = api();
  void *context_;
  Nvrtc nvrtc_;
  Handle kernels_, uploads_;
  Handle last_upload_;  ///< Null once the kernels' stream follows it.
  Replayer replayer_;
  bool is_timing_ = false;
  std::vector<Handle> timed_;  ///< Before and after each launch.
};

}  // namespace

std::unique_ptr<gpu::Driver> make_driver(gpu::Hardware hardware) {
  return std::make_unique<Driver>(std::move(hardware));
}

}  // namespace primitiv::devices::cuda
