#include "primitiv/devices/opencl/queue.h"

#include <bit>
#include <cstring>
#include <utility>

#include "primitiv/base/require.h"

namespace primitiv::devices::opencl {
namespace {

constexpr std::size_t PIECE_BYTES = 1 << 20;

void await(Event &event) {
  const Event awaited = std::move(event);
  if (cl_event handle = awaited.get()) check(clWaitForEvents(1, &handle), "queued work");
}

cl_int fill_with_zeros(cl_command_queue queue, const Memory &memory, std::size_t floats) {
  const float zero = 0;
  return clEnqueueFillBuffer(queue, memory.handle.get(), &zero, sizeof zero, 0, floats * sizeof zero, 0, nullptr,
                             nullptr);
}

}  // namespace

Memory::Memory(cl_mem made, std::size_t size, std::shared_ptr<Ledger> ledger)
    : handle(made), floats(size), ledger_(std::move(ledger)) {
  ledger_->bytes += floats * sizeof(float);
}

Arguments &Arguments::add(const void *bytes, std::size_t size) {
  check(clSetKernelArg(kernel_, count_++, size, bytes), "setting a kernel's argument");
  return *this;
}

Arguments &Arguments::add_buffers(const gpu::LoopSource &loop, std::span<const plan::Region> slots) {
  for (const u32 slot : loop.buffers) add(&Memory::of(slots[slot]));
  return *this;
}

Arguments &Arguments::add_words(const gpu::LoopSource &loop, std::span<const plan::Region> slots,
                                std::span<const u32> arguments) {
  thread_local std::vector<u32> words;
  words.resize(loop.words.size());
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = loop.words[i].resolve(slots, arguments);
  return add(words.data(), words.size() * sizeof(u32));
}

Queue::Queue(Hardware device)
    : hardware(std::move(device)),
      compiler(hardware),
      context_(context_of(hardware.id)),
      kernels_(make_queue(0)),
      uploads_(make_queue(0)) {
  if (hardware.shares_memory) return;
  const std::size_t bytes = pieces_.size() * PIECE_BYTES;
  cl_int status = CL_SUCCESS;
  pinned_.reset(clCreateBuffer(context_, CL_MEM_READ_ONLY | CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, &status));
  check(status, "allocating pinned memory");
  pinned_bytes_ = static_cast<std::byte *>(clEnqueueMapBuffer(
      uploads_.get(), pinned_.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr, &status));
  check(status, "mapping pinned memory");
}

Queue::~Queue() {
  if (is_exiting()) return;
  if (pinned_) clEnqueueUnmapMemObject(uploads_.get(), pinned_.get(), pinned_bytes_, 0, nullptr, nullptr);
  clFinish(uploads_.get());
  clFinish(kernels_.get());
}

Queue::CommandQueue Queue::make_queue(cl_command_queue_properties properties) const {
  cl_int status = CL_SUCCESS;
  CommandQueue queue(clCreateCommandQueue(context_, hardware.id, properties, &status));
  check(status, "creating a queue");
  return queue;
}

std::unique_ptr<Memory> Queue::allocate(std::size_t floats) {
  const std::size_t bytes = floats * sizeof(float);
  if (bytes > hardware.largest_buffer_bytes || ledger_->bytes + bytes > hardware.memory_bytes) return nullptr;
  cl_int status = CL_SUCCESS;
  cl_mem made = clCreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &status);
  if (status == CL_SUCCESS) {
    auto memory = std::make_unique<Memory>(made, floats, ledger_);
    // Drivers find memory for a buffer only when it is first used.
    status = fill_with_zeros(uploads_.get(), *memory, 1);
    if (status == CL_SUCCESS) status = clFinish(uploads_.get());
    if (status == CL_SUCCESS) return memory;
  }
  if (status != CL_MEM_OBJECT_ALLOCATION_FAILURE && status != CL_OUT_OF_RESOURCES && status != CL_OUT_OF_HOST_MEMORY) {
    check(status, "allocating memory");
  }
  // Released buffers return their memory when the work that uses them ends, so a second attempt may succeed.
  finish();
  return nullptr;
}

Memory &Queue::reserve(std::unique_ptr<Memory> &memory, std::size_t floats) {
  if (memory == nullptr || memory->floats < floats) {
    memory.reset();
    memory = allocate(std::bit_ceil(floats));
    if (memory == nullptr) memory = allocate(floats);
    PRIMITIV_REQUIRE(memory != nullptr, "OpenCL: out of memory for {} bytes", floats * sizeof(float));
  }
  return *memory;
}

Memory &Queue::counters(std::size_t count) {
  if (counters_ == nullptr || counters_->floats < count) {
    reserve(counters_, count);
    check(fill_with_zeros(kernels_.get(), *counters_, counters_->floats), "clearing memory");
  }
  return *counters_;
}

void Queue::upload(const Memory &to, std::size_t offset, std::span<const std::byte> data) {
  for (std::size_t done = 0; done < data.size(); done += PIECE_BYTES) {
    const std::size_t bytes = std::min(PIECE_BYTES, data.size() - done), piece = pieces_used_++ % pieces_.size();
    const void *source = data.data() + done;
    await(pieces_[piece]);
    if (pinned_) source = std::memcpy(pinned_bytes_ + piece * PIECE_BYTES, source, bytes);
    cl_event event = nullptr;
    check(clEnqueueWriteBuffer(uploads_.get(), to.handle.get(), pinned_ ? CL_FALSE : CL_TRUE,
                               offset * sizeof(float) + done, bytes, source, 0, nullptr, &event),
          "uploading");
    pieces_[piece].reset(event);
    last_upload_ = event;
    check(clFlush(uploads_.get()), "uploading");
  }
}

void Queue::await_uploads() {
  if (cl_event upload = std::exchange(last_upload_, nullptr)) {
    check(clEnqueueBarrierWithWaitList(kernels_.get(), 1, &upload, nullptr), "waiting for an upload");
  }
}

void Queue::download(const Memory &from, std::size_t offset, std::span<float> data) {
  await_uploads();
  check(clEnqueueReadBuffer(kernels_.get(), from.handle.get(), CL_TRUE, offset * sizeof(float), data.size_bytes(),
                            data.data(), 0, nullptr, nullptr),
        "reading a result");
  ledger_->finished_runs = runs_;
}

void Queue::launch(Kernel &kernel, std::size_t groups, u32 group_size) {
  const std::size_t local = group_size, global = groups * local;
  cl_event event = nullptr;
  check(clEnqueueNDRangeKernel(kernels_.get(), kernel.handle.get(), 1, nullptr, &global, &local,
                               last_upload_ != nullptr ? 1 : 0, last_upload_ != nullptr ? &last_upload_ : nullptr,
                               recorded_ != nullptr ? &event : nullptr),
        "launching a kernel");
  last_upload_ = nullptr;
  ran_new_kernel_ |= !std::exchange(kernel.has_run, true);
  if (event != nullptr) recorded_->emplace_back(event);
}

void Queue::launch_foreign(const std::function<void(cl_command_queue, cl_event *)> &enqueue) {
  await_uploads();
  cl_event event = nullptr;
  enqueue(kernels_.get(), recorded_ != nullptr ? &event : nullptr);
  if (event != nullptr) recorded_->emplace_back(event);
}

void Queue::finish() {
  if (is_exiting()) return;
  await_uploads();
  check(clFinish(kernels_.get()), "queued work");
  ledger_->finished_runs = runs_;
}

Memory &Queue::begin_run(std::span<const plan::Region> slots, std::span<const u32> words, std::vector<Event> *events) {
  if (events != nullptr && !profiles_) {
    finish();
    kernels_ = make_queue(CL_QUEUE_PROFILING_ENABLE);
    profiles_ = true;
  }
  Frame &frame = frames_[runs_ % frames_.size()];
  if (frame.end) {
    await(frame.end);
    ledger_->finished_runs = std::max(ledger_->finished_runs, runs_ + 1 - frames_.size());
  }
  Memory &memory = reserve(frame.words, std::max<std::size_t>(words.size(), 1024));
  upload(memory, 0, std::as_bytes(words));
  for (const plan::Region &slot : slots) {
    if (slot.buffer != nullptr) Memory::of(slot).last_run = runs_ + 1;
  }
  recorded_ = events;
  return memory;
}

void Queue::end_run() {
  recorded_ = nullptr;
  cl_event event = nullptr;
  check(clEnqueueMarkerWithWaitList(kernels_.get(), 0, nullptr, &event), "ending a run");
  frames_[runs_++ % frames_.size()].end.reset(event);
  check(clFlush(kernels_.get()), "ending a run");
  // A CPU driver may compile a kernel when it first runs, in a thread that would not survive `exit`.
  if (std::exchange(ran_new_kernel_, false) && hardware.serial) finish();
}

}  // namespace primitiv::devices::opencl
