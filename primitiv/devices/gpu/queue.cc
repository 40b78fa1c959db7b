// Orders the uploads, launches and reads of one device, and recovers when the driver refuses a command.
#include "primitiv/devices/gpu/queue.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"
#include "primitiv/devices/gpu/small_copy.h"

namespace primitiv::devices::gpu {

Queue::Queue(std::unique_ptr<Driver> opened)
    : driver(std::move(opened)),
      hardware(driver->hardware),
      compiler(*driver),
      accounting_(std::make_shared<MemoryAccounting>(hardware.submits_in_thread)),
      submitter_(accounting_->submitter),
      staging_(*driver) {}

Queue::~Queue() {
  submitter_.await_all();
  try {
    if (!is_exiting()) driver->finish();
  } catch (const Error &error) {
    PRIMITIV_LOG(INFO, "{}", detail::message_of(error));
  }
}

std::unique_ptr<Memory> Queue::allocate(std::size_t floats) {
  const std::size_t bytes = floats * sizeof(float);
  if (bytes > hardware.largest_buffer_bytes || accounting_->bytes + bytes > hardware.memory_bytes) return nullptr;
  if (Handle made = driver->allocate(bytes)) return std::make_unique<Memory>(std::move(made), floats, accounting_);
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
    PRIMITIV_REQUIRE(memory != nullptr, "{}: out of memory for {} bytes", hardware.api, floats * sizeof(float));
  }
  return *memory;
}

Memory &Queue::counters(std::size_t count) {
  if (counters_ == nullptr || counters_->floats < count) {
    reserve(counters_, count);
    upload(*counters_, 0, std::vector<std::byte>(counters_->floats * sizeof(u32)));
  }
  return *counters_;
}

void Queue::upload(const Memory &to, std::size_t offset, std::span<const std::byte> data) {
  submitter_.check_health();
  prefetch_ = {};
  for (std::size_t done = 0; done < data.size(); done += staging_.piece_bytes) {
    const Location start = to.at(offset + done / sizeof(float));
    // The pieces form a ring. Each upload waits for the one that came half a ring earlier, so that piece is free again
    // by the time the ring comes back to it.
    const std::size_t piece = pieces_++ % PIECES, opposite = (piece + PIECES / 2) % PIECES;
    submitter_.await(piece_tickets_[opposite]);
    const auto source = staging_.stage(piece, data.subspan(done, std::min(staging_.piece_bytes, data.size() - done)));
    piece_runs_[piece] = runs_;
    piece_tickets_[piece] = submitter_.post([=, this, earlier_runs = piece_runs_[opposite]] {
      driver->upload(start, source, piece_ends_[piece]);
      if (!staging_.is_pinned()) return await(piece_ends_[piece]);
      // If a later run has ended, so has the upload.
      if (accounting_->finished_runs <= earlier_runs) await(piece_ends_[opposite]);
    });
  }
  if (!staging_.is_pinned()) submitter_.await_all();
}

template <typename Wait>
void Queue::check_accepted_work(const Wait &wait) {
  try {
    wait();
  } catch (const Error &) {
    damaged_ = true;
    throw;
  }
}

void Queue::await(const Handle &event) {
  if (event != nullptr) check_accepted_work([&] { driver->wait(event); });
}

std::optional<plan::DroppedWork> Queue::recover() {
  try {
    submitter_.check_health();
    return std::nullopt;
  } catch (const std::exception &error) {
    submitter_.await_all();
    try {
      if (!damaged_) check_accepted_work([&] { driver->finish(); });
    } catch (const Error &) {
    }
    if (damaged_) return std::nullopt;
    const plan::DroppedWork loss{submitter_.failed_ticket(), ticket(), detail::message_of(error)};
    submitter_.resume();
    prefetch_ = {};
    counters_.reset();  // The upload that cleared them may have been dropped, or a product may have stopped halfway.
    accounting_->finished_runs = runs_;
    return loss;
  }
}

void Queue::check_health() const {
  submitter_.check_health();
  PRIMITIV_REQUIRE(!damaged_, "{}: queued work failed, so no value on {} can be trusted", hardware.api, hardware.name);
}

void Queue::drain() {
  post_held_launches(nullptr);
  submitter_.await_all();
  check_health();
}

void Queue::prefetch(const Memory &from, std::size_t offset, std::size_t floats) {
  if (floats * sizeof(float) > staging_.download_buffer().size()) return;
  if (copies_by_kernel(hardware, floats)) {
    launch(copy_to_host(compiler, staging_.download_buffer().data(), from.at(offset), floats));
    prefetch_ = {&from, offset, floats, post_held_launches(&prefetch_end_)};
    return;
  }
  post_held_launches(nullptr);
  const auto read = [this, start = from.at(offset), floats] {
    driver->read(start, staging_.download_buffer().first(floats * sizeof(float)), &prefetch_end_);
  };
  prefetch_ = {&from, offset, floats, submitter_.post(read)};
}

void Queue::download(const Memory &from, std::size_t offset, std::span<float> data) {
  const auto &[memory, first, floats, ticket] = prefetch_;
  if (&from == memory && offset >= first && offset + data.size() <= first + floats) {
    submitter_.await(ticket);
    check_health();
    await(prefetch_end_);
    std::memcpy(data.data(), &staging_.download_buffer()[(offset - first) * sizeof(float)], data.size_bytes());
    return;
  }
  drain();
  driver->read(from.at(offset), std::as_writable_bytes(data), nullptr);
  // A read may succeed after a kernel that the driver killed.
  for (const Handle &end : run_ends_) await(end);
  accounting_->finished_runs = runs_;
}

std::uint64_t Queue::post_held_launches(Handle *end) {
  if (held_.empty() && end == nullptr) return ticket();
  return submitter_.post([this, end, launches = std::exchange(held_, {})] { driver->launch(launches, end); });
}

void Queue::launch(Launch launch) {
  ran_new_kernel_ |= !std::exchange(launch.kernel->has_run, true);
  if (defers_) return held_.push_back(std::move(launch));
  drain();
  driver->launch({&launch, 1}, nullptr);
}

u32 Queue::multiply(const plan::Product &product, Location a, Location b, Location c) {
  drain();
  return driver->multiply(product, a, b, c);
}

void Queue::finish() {
  drain();
  if (is_exiting()) return;
  check_accepted_work([&] { driver->finish(); });
  // In Mesa 22's rusticl, that does not wait for work that was already flushed.
  for (const Handle &end : run_ends_) await(end);
  accounting_->finished_runs = runs_;
}

Memory &Queue::begin_run(std::span<const plan::Region> slots, std::span<const u32> words) {
  submitter_.check_health();
  prefetch_ = {};
  // One run may be on its way to the driver while the next is posted.
  submitter_.await(run_tickets_[(runs_ + FRAMES - 2) % FRAMES]);
  Memory &memory = reserve(words_, std::max<std::size_t>(words.size(), 1024));
  std::optional<Launch> copier;
  if (copies_by_kernel(hardware, words.size()))
    copier = copy_from_host(compiler, memory.buffer(), std::exchange(words, {}));
  submitter_.post([this, run = runs_, to = memory.at(0), copy = std::vector(words.begin(), words.end())]() mutable {
    await(run_ends_[run % FRAMES]);
    if (run >= accounting_->finished_runs + FRAMES) accounting_->finished_runs = run + 1 - FRAMES;
    // So few bytes are cheapest to send on the queue of the kernels. The host copy must stay unchanged until the run
    // ends.
    const std::vector<u32> &kept = run_words_[run % FRAMES] = std::move(copy);
    if (!kept.empty()) driver->write(to, std::as_bytes(std::span(kept)));
  });
  for (const plan::Region &slot : slots) {
    if (slot.buffer != nullptr) Memory::of(slot).last_run = runs_ + 1;
  }
  defers_ = true;
  if (copier) launch(*std::move(copier));
  return memory;
}

void Queue::end_run() {
  defers_ = false;
  const std::size_t frame = runs_++ % FRAMES;
  run_tickets_[frame] = post_held_launches(&run_ends_[frame]);
  // A CPU driver may compile a kernel when it first runs, in a thread that would not survive `exit`.
  if (std::exchange(ran_new_kernel_, false) && hardware.serial) finish();
}

}  // namespace primitiv::devices::gpu
