#include "primitiv/devices/opencl/queue.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "primitiv/base/require.h"

namespace primitiv::devices::opencl {
namespace {

cl_int fill_with_zeros(cl_command_queue queue, const Memory &memory, std::size_t floats) {
  const float zero = 0;
  return clEnqueueFillBuffer(queue, memory.handle.get(), &zero, sizeof zero, 0, floats * sizeof zero, 0, nullptr,
                             nullptr);
}

}  // namespace

Queue::Queue(Hardware device)
    : hardware(std::move(device)),
      compiler(hardware),
      context_(context_of(hardware.id)),
      kernels_(make_queue(0)),
      uploads_(make_queue(0)),
      ledger_(std::make_shared<Ledger>(hardware.submits_in_thread)),
      submitter_(ledger_->submitter),
      staging_(hardware, uploads_.get()) {}

Queue::~Queue() {
  submitter_.await_all();
  if (is_exiting()) return;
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
    post_held_launches(nullptr);  // They may use the old one.
    memory.reset();
    memory = allocate(std::bit_ceil(floats));
    if (memory == nullptr) {
      release_idle();
      memory = allocate(floats);
    }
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
  submitter_.check_health();
  cl_mem memory = to.handle.get();
  for (std::size_t done = 0; done < data.size(); done += staging_.piece_bytes) {
    const std::size_t bytes = std::min(staging_.piece_bytes, data.size() - done), start = offset * sizeof(float) + done;
    // Each upload waits for the one half a ring before it, whose piece is then free for the one half a ring after it.
    const std::size_t piece = pieces_++ % PIECES, opposite = (piece + PIECES / 2) % PIECES;
    submitter_.await(piece_tickets_[opposite]);
    const std::byte *source = staging_.stage(piece, data.subspan(done, bytes));
    piece_tickets_[piece] = submitter_.post([=, this] {
      cl_event event = nullptr;
      check(clEnqueueWriteBuffer(uploads_.get(), memory, staging_.is_pinned() ? CL_FALSE : CL_TRUE, start, bytes,
                                 source, 0, nullptr, &event),
            "uploading");
      piece_ends_[piece].reset(event);
      last_upload_ = event;
      check(clFlush(uploads_.get()), "uploading");
      await(piece_ends_[opposite]);
    });
  }
}

void Queue::await(Event &event) {
  const Event awaited = std::move(event);
  cl_event handle = awaited.get();
  if (handle != nullptr) check_accepted_work(clWaitForEvents(1, &handle));
}

void Queue::check_accepted_work(cl_int status) {
  if (status != CL_SUCCESS) damaged_ = true;
  check(status, "queued work");
}

std::optional<plan::Loss> Queue::recover() {
  try {
    submitter_.check_health();
    return std::nullopt;
  } catch (const std::exception &error) {
    if (damaged_ || clFinish(uploads_.get()) != CL_SUCCESS || clFinish(kernels_.get()) != CL_SUCCESS)
      return std::nullopt;
    const plan::Loss loss{submitter_.failed_ticket(), ticket(), detail::message_of(error)};
    submitter_.resume();
    last_upload_ = nullptr;
    ledger_->finished_runs = runs_;
    return loss;
  }
}

void Queue::follow_uploads() {
  if (cl_event upload = std::exchange(last_upload_, nullptr)) {
    check(clEnqueueBarrierWithWaitList(kernels_.get(), 1, &upload, nullptr), "waiting for an upload");
  }
}

void Queue::settle() {
  post_held_launches(nullptr);
  submitter_.await_all();
  submitter_.check_health();
  PRIMITIV_REQUIRE(!damaged_, "OpenCL: queued work failed, so no value on {} can be trusted", hardware.name);
}

void Queue::download(const Memory &from, std::size_t offset, std::span<float> data) {
  settle();
  follow_uploads();
  check(clEnqueueReadBuffer(kernels_.get(), from.handle.get(), CL_TRUE, offset * sizeof(float), data.size_bytes(),
                            data.data(), 0, nullptr, nullptr),
        "reading a result");
  ledger_->finished_runs = runs_;
}

Event Queue::enqueue(const Launch &launch, bool wants_event) {
  cl_kernel kernel = launch.kernel->handle.get();
  launch.arguments.apply(kernel);
  const std::size_t items = launch.groups * launch.group_size;
  const cl_uint awaited = last_upload_ != nullptr ? 1 : 0;
  cl_event event = nullptr;
  check(clEnqueueNDRangeKernel(kernels_.get(), kernel, 1, nullptr, &items, &launch.group_size, awaited,
                               awaited > 0 ? &last_upload_ : nullptr, wants_event ? &event : nullptr),
        "launching a kernel");
  last_upload_ = nullptr;
  return Event(event);
}

void Queue::post_held_launches(Event *end) {
  if (held_.empty()) return;
  submitter_.post([this, end, launches = std::exchange(held_, {})] {
    for (const Launch &launch : launches) {
      if (Event event = enqueue(launch, end != nullptr && &launch == &launches.back())) *end = std::move(event);
    }
  });
}

void Queue::launch(std::shared_ptr<Kernel> kernel, Arguments arguments, std::size_t groups, u32 group_size) {
  ran_new_kernel_ |= !std::exchange(kernel->has_run, true);
  Launch launch{std::move(kernel), std::move(arguments), groups, group_size};
  if (defers_) return held_.push_back(std::move(launch));
  settle();
  Event event = enqueue(launch, recorded_ != nullptr);
  if (event) recorded_->push_back(std::move(event));
}

void Queue::launch_foreign(const std::function<void(cl_command_queue, cl_event *)> &enqueue_foreign) {
  settle();
  follow_uploads();
  cl_event event = nullptr;
  enqueue_foreign(kernels_.get(), recorded_ != nullptr ? &event : nullptr);
  if (event != nullptr) recorded_->emplace_back(event);
}

void Queue::finish() {
  settle();
  if (is_exiting()) return;
  follow_uploads();
  check_accepted_work(clFinish(kernels_.get()));
  // In Mesa 22's rusticl, that does not wait for work that was already flushed.
  for (Event &end : run_ends_) await(end);
  ledger_->finished_runs = runs_;
}

Memory &Queue::begin_run(std::span<const plan::Region> slots, std::span<const u32> words, std::vector<Event> *events) {
  if (events != nullptr && !profiles_) {
    finish();
    kernels_ = make_queue(CL_QUEUE_PROFILING_ENABLE);
    profiles_ = true;
  }
  submitter_.check_health();
  // One run may be on its way to the driver while the next is posted.
  submitter_.await(run_tickets_[(runs_ + FRAMES - 2) % FRAMES]);
  Memory &memory = reserve(words_, std::max<std::size_t>(words.size(), 1024));
  submitter_.post(
      [this, run = runs_, to = memory.handle.get(), copy = std::vector(words.begin(), words.end())]() mutable {
        await(run_ends_[run % FRAMES]);
        if (run >= ledger_->finished_runs + FRAMES) ledger_->finished_runs = run + 1 - FRAMES;
        // So few bytes travel most cheaply in order with the kernels. They must stay as they are until the run ends.
        const std::vector<u32> &kept = run_words_[run % FRAMES] = std::move(copy);
        if (kept.empty()) return;
        check(clEnqueueWriteBuffer(kernels_.get(), to, CL_FALSE, 0, kept.size() * sizeof(u32), kept.data(), 0, nullptr,
                                   nullptr),
              "uploading");
      });
  for (const plan::Region &slot : slots) {
    if (slot.buffer != nullptr) Memory::of(slot).last_run = runs_ + 1;
  }
  recorded_ = events;
  defers_ = events == nullptr;
  return memory;
}

void Queue::end_run() {
  recorded_ = nullptr;
  defers_ = false;
  const std::size_t frame = runs_++ % FRAMES;
  post_held_launches(&run_ends_[frame]);
  run_tickets_[frame] = submitter_.post([this, frame] {
    if (!run_ends_[frame]) {
      cl_event marker = nullptr;
      check(clEnqueueMarkerWithWaitList(kernels_.get(), 0, nullptr, &marker), "ending a run");
      run_ends_[frame].reset(marker);
    }
    check(clFlush(kernels_.get()), "ending a run");
  });
  // A CPU driver may compile a kernel when it first runs, in a thread that would not survive `exit`.
  if (std::exchange(ran_new_kernel_, false) && hardware.serial) finish();
}

}  // namespace primitiv::devices::opencl
