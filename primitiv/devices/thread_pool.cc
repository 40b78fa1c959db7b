// Splits a job into pieces, which the threads take from their own share first and then steal from others.
#include "primitiv/devices/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>

#include "primitiv/base/log.h"

namespace primitiv::cpu {
namespace {

using std::uint32_t;
using std::uint64_t;
using namespace std::chrono_literals;

/// Less work than this costs more to hand over than to do.
constexpr double CYCLES_PER_PIECE = 15'000;
constexpr uint32_t PIECES_PER_THREAD = 8;

/// Waits up to `patience` for a condition. After the first microseconds it offers the core to whoever else wants it.
template <typename Condition>
bool spin_until(std::chrono::microseconds patience, const Condition &condition) {
  const auto start = std::chrono::steady_clock::now();
  while (!condition()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > patience) return false;
    if (waited > 30us) std::this_thread::yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
  return true;
}

uint32_t forks_so_far() {
  static std::atomic<uint32_t> forks = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

}  // namespace

ThreadPool::~ThreadPool() {
  abandon_inherited_workers();
  if (workers_ == nullptr) return;
  {
    const std::lock_guard lock(workers_->mutex);
    stopping_ = true;
    ++jobs_;
  }
  workers_->wakeup.notify_all();
  for (std::thread &thread : workers_->threads) thread.join();
}

void ThreadPool::abandon_inherited_workers() {
  if (workers_ == nullptr || workers_->forks == forks_so_far()) return;
  [[maybe_unused]] const Workers *leaked = workers_.release();
  wanted_ = 1;
  sleepers_ = 0;
}

uint32_t ThreadPool::threads_for(double cycles) const {
  return static_cast<uint32_t>(std::clamp<double>(cycles / CYCLES_PER_PIECE, 1, size()));
}

void ThreadPool::run(Job job, double cycles) {
  const uint32_t sharers = std::min(threads_for(cycles), job.count);
  if (sharers <= 1) return job.range(job.context, 0, 0, job.count);
  abandon_inherited_workers();
  // A thread that waits for work costs the others time, so none starts before a job can use it.
  try {
    if (workers_ == nullptr) workers_ = std::make_unique<Workers>(forks_so_far());
    while (wanted_ < sharers) workers_->threads.emplace_back([this, thread = wanted_++] { serve(thread); });
  } catch (const std::exception &error) {
    if (workers_ == nullptr) return job.range(job.context, 0, 0, job.count);
    PRIMITIV_LOG(WARN, "only {} of {} threads could start: {}", workers_->threads.size() + 1, size(), error.what());
    wanted_ = size();
  }

  const double pieces_each = std::clamp<double>(cycles / CYCLES_PER_PIECE / sharers, 1, PIECES_PER_THREAD);
  job.pieces = std::min(job.count, sharers * static_cast<uint32_t>(pieces_each));
  job_ = job;
  unfinished_ = job.pieces;
  sharers_ = sharers;
  for (uint64_t i = 0; i < sharers; ++i) {
    shares_[i].pieces.store(job.pieces * i / sharers | job.pieces * (i + 1) / sharers << 32, std::memory_order_release);
  }
  ++jobs_;
  if (std::size_t awake = workers_->threads.size() + 1 - sleepers_; awake < sharers) {
    const std::lock_guard lock(workers_->mutex);
    for (; awake < sharers; ++awake) workers_->wakeup.notify_one();
  }
  take_pieces(0);
  while (!spin_until(2ms, [&] { return unfinished_ == 0; })) std::this_thread::sleep_for(50us);
}

void ThreadPool::take_pieces(uint32_t thread) {
  const auto is_left = [](uint64_t pieces) { return static_cast<uint32_t>(pieces) < pieces >> 32; };
  const uint32_t sharers = sharers_;
  uint32_t finished = 0;
  for (uint32_t i = 0; i < sharers; ++i) {
    std::atomic<uint64_t> &share = shares_[(thread + i) % sharers].pieces;
    while (is_left(share)) {
      const uint64_t taken = share++;
      if (!is_left(taken)) break;
      // While a piece is unfinished its job stays in place, so only now may the job be read.
      const uint64_t piece = static_cast<uint32_t>(taken);
      job_.range(job_.context, thread, job_.count * piece / job_.pieces, job_.count * (piece + 1) / job_.pieces);
      ++finished;
    }
  }
  if (finished > 0) unfinished_ -= finished;
}

void ThreadPool::serve(uint32_t thread) {
  for (uint32_t seen = 0; !stopping_;) {
    const auto has_news = [&] { return jobs_ != seen || stopping_; };
    if (!spin_until(500us, has_news)) {
      std::unique_lock lock(workers_->mutex);
      ++sleepers_;
      workers_->wakeup.wait(lock, has_news);
      --sleepers_;
    }
    seen = jobs_;
    take_pieces(thread);
  }
}

}  // namespace primitiv::cpu
