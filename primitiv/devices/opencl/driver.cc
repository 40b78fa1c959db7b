// Implements gpu::Driver with OpenCL 1.2: programs, buffers, two command queues and events.
#include "primitiv/devices/opencl/driver.h"

#include <utility>

#include "primitiv/devices/gpu/thread_end.h"
#include "primitiv/devices/opencl/clblast.h"
#include "primitiv/devices/opencl/module.h"

namespace primitiv::devices::opencl {
namespace {

using gpu::Handle;
using gpu::Location;

// In Mesa 22's rusticl, clFinish does not wait for work that was already flushed. Errors have nowhere to go.
void await_work(void *queue) {
  cl_event end = nullptr;
  if (clEnqueueMarkerWithWaitList(static_cast<cl_command_queue>(queue), 0, nullptr, &end) != CL_SUCCESS) return;
  clWaitForEvents(1, &end);
  clReleaseEvent(end);
}

class Driver : public gpu::Driver {
 public:
  explicit Driver(Hardware found)
      : gpu::Driver(std::move(found)),
        device_(list_devices(hardware.platform).at(hardware.ordinal)),
        context_(context_of(device_)),
        kernels_(make_queue(0)),
        uploads_(make_queue(0)) {}

  // A build has a high fixed cost, but to load one kernel of a module is to load them all. Only NVIDIA's driver lets
  // builds overlap, in their last stages.
  Compiling compiling() const override {
    if (hardware.nvidia_compiler) return {.threads = 4, .kernels = 5};
    return {.threads = 1, .kernels = 32};
  }
  std::unique_ptr<gpu::Module> compile(const std::string &source, u32 registers) override {
    auto program = std::make_unique<Module>(hardware, device_, Module::From::SOURCE, source, registers);
    const std::optional<std::string> ptx = hardware.ptx ? with_hopper_instructions(program->binary()) : std::nullopt;
    return ptx ? load(*ptx, registers) : std::move(program);
  }
  std::unique_ptr<gpu::Module> load(const std::string &binary, u32 registers) override {
    return std::make_unique<Module>(hardware, device_, Module::From::BINARY, binary, registers);
  }

  Handle allocate(std::size_t bytes) override {
    cl_int status = CL_SUCCESS;
    auto buffer = own(clCreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &status), clReleaseMemObject);
    // Drivers find memory for a buffer only when it is first used.
    const float zero = 0;
    if (status == CL_SUCCESS) {
      status =
          clEnqueueFillBuffer(uploads_.get(), buffer.get(), &zero, sizeof zero, 0, sizeof zero, 0, nullptr, nullptr);
    }
    if (status == CL_SUCCESS) status = clFinish(uploads_.get());
    if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_RESOURCES ||
        status == CL_OUT_OF_HOST_MEMORY) {
      return nullptr;
    }
    check(status, "allocating memory");
    return buffer;
  }

  Handle pin(std::size_t bytes) override {
    cl_int status = CL_SUCCESS;
    const auto buffer = own(clCreateBuffer(context_, CL_MEM_READ_ONLY | CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, &status),
                            clReleaseMemObject);
    check(status, "allocating pinned memory");
    void *start = clEnqueueMapBuffer(uploads_.get(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0,
                                     nullptr, nullptr, &status);
    check(status, "mapping pinned memory");
    return {start, [buffer, queue = uploads_](void *mapped) {
              if (gpu::is_exiting()) return;
              clEnqueueUnmapMemObject(queue.get(), buffer.get(), mapped, 0, nullptr, nullptr);
              clFinish(queue.get());
            }};
  }

  void upload(Location to, std::span<const std::byte> data, Handle &end) override {
    cl_event event = nullptr;
    check(clEnqueueWriteBuffer(uploads_.get(), static_cast<cl_mem>(to.buffer), CL_FALSE, to.byte, data.size(),
                               data.data(), 0, nullptr, &event),
          "uploading");
    end = last_upload_ = own(event, clReleaseEvent);
    check(clFlush(uploads_.get()), "uploading");
  }

  void write(Location to, std::span<const std::byte> data) override {
    check(clEnqueueWriteBuffer(kernels_.get(), static_cast<cl_mem>(to.buffer), CL_FALSE, to.byte, data.size(),
                               data.data(), 0, nullptr, nullptr),
          "uploading");
  }

  void read(Location from, std::span<std::byte> data, Handle *end) override {
    enqueue("reading a result", end, [&](auto... events) {
      return clEnqueueReadBuffer(kernels_.get(), static_cast<cl_mem>(from.buffer), end == nullptr ? CL_TRUE : CL_FALSE,
                                 from.byte, data.size(), data.data(), events...);
    });
  }

  // The last launch's event marks the end for free.
  void launch(std::span<const gpu::Launch> launches, Handle *end) override {
    if (launches.empty()) mark(end);
    for (const gpu::Launch &launch : launches) {
      auto *kernel = static_cast<cl_kernel>(launch.kernel->handle.get());
      cl_uint index = 0;
      launch.arguments.for_each([&](const void *value, std::size_t size) {
        check(clSetKernelArg(kernel, index++, size, value), "setting a kernel's argument");
      });
      const std::size_t group_size = launch.group_size, items = launch.groups * group_size;
      Handle *own_end = is_timing_ ? &timed_.emplace_back() : &launch == &launches.back() ? end : nullptr;
      enqueue("launching a kernel", own_end, [&](auto... events) {
        return clEnqueueNDRangeKernel(kernels_.get(), kernel, 1, nullptr, &items, &group_size, events...);
      });
      if (is_timing_ && end != nullptr) *end = *own_end;
    }
  }

  bool has_clblast() const override { return true; }
  u32 multiply(const plan::Product &product, Location a, Location b, Location c) override {
    if (last_upload_) mark(nullptr);
    for (u32 outer = 0; outer < product.batches[1]; ++outer) {
      cl_event event = nullptr;
      multiply_with_clblast(product, outer, a, b, c, kernels_.get(), is_timing_ ? &event : nullptr);
      if (is_timing_) timed_.push_back(own(event, clReleaseEvent));
    }
    return product.batches[1];
  }

  void wait(const Handle &event) override {
    auto *awaited = static_cast<cl_event>(event.get());
    check(clWaitForEvents(1, &awaited), "queued work");
    // Not every driver's wait reports a command that it killed.
    cl_int state = CL_COMPLETE;
    check(clGetEventInfo(awaited, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr), "queued work");
    check(std::min(state, CL_COMPLETE), "queued work");
  }

  void finish() override {
    check(clFinish(uploads_.get()), "queued work");
    check(clFinish(kernels_.get()), "queued work");
    last_upload_.reset();
  }

  void start_timing() override {
    if (!std::exchange(can_time_, true)) kernels_ = make_queue(CL_QUEUE_PROFILING_ENABLE);
    timed_.clear();
    is_timing_ = true;
  }

  std::vector<gpu::Interval> stop_timing() override {
    is_timing_ = false;
    const auto time_of = [](const Handle &event, cl_profiling_info what) {
      cl_ulong time = 0;
      check(clGetEventProfilingInfo(static_cast<cl_event>(event.get()), what, sizeof time, &time, nullptr),
            "reading a kernel's time");
      return std::chrono::nanoseconds(time);
    };
    std::vector<gpu::Interval> intervals;
    intervals.reserve(timed_.size());
    for (const Handle &event : timed_) {
      intervals.push_back({time_of(event, CL_PROFILING_COMMAND_START), time_of(event, CL_PROFILING_COMMAND_END)});
    }
    return intervals;
  }

 private:
  Owned<cl_command_queue> make_queue(cl_command_queue_properties properties) const {
    cl_int status = CL_SUCCESS;
    auto queue = own(clCreateCommandQueue(context_, device_, properties, &status), clReleaseCommandQueue);
    check(status, "creating a queue");
    gpu::finish_at_thread_end(queue, await_work);
    return queue;
  }

  // Gives `command` the last three arguments of a clEnqueue function, so that it follows the uploads and sets `end`.
  template <typename Command>
  void enqueue(const char *action, Handle *end, const Command &command) {
    cl_event upload = last_upload_.get(), event = nullptr;
    check(
        command(upload != nullptr ? 1U : 0U, upload != nullptr ? &upload : nullptr, end != nullptr ? &event : nullptr),
        action);
    last_upload_.reset();
    if (end == nullptr) return;
    *end = own(event, clReleaseEvent);
    if (!is_timing_) check(clFlush(kernels_.get()), action);
  }

  void mark(Handle *end) {
    enqueue("marking the queue", end,
            [&](auto... events) { return clEnqueueBarrierWithWaitList(kernels_.get(), events...); });
  }

  cl_device_id device_;
  cl_context context_;
  Owned<cl_command_queue> kernels_, uploads_;
  Owned<cl_event> last_upload_;  ///< Null once the kernels' queue follows it.
  bool can_time_ = false, is_timing_ = false;
  std::vector<Handle> timed_;
};

}  // namespace

std::unique_ptr<gpu::Driver> make_driver(Hardware hardware) { return std::make_unique<Driver>(std::move(hardware)); }

}  // namespace primitiv::devices::opencl
