// Threads that spin briefly between jobs and then sleep. The caller works too, and waits only for pieces that another
// thread has begun, so a thread that the system has set aside delays nothing. After a fork, the child starts
// threads of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "primitiv/devices/allowance.h"

namespace primitiv::cpu {

class ThreadPool {
 public:
  /// `size` counts the caller. The others start with the first job that is worth sharing.
  explicit ThreadPool(std::uint32_t size) : shares_(size) {}
  ~ThreadPool();

  std::uint32_t size() const { return static_cast<std::uint32_t>(shares_.size()); }
  /// How many threads a job of about `cycles` processor cycles can keep busy.
  std::uint32_t threads_for(double cycles) const;

  /// Calls `work(thread, item)`, which must not throw, for each item below `count`. All take about `cycles` together.
  template <typename Work>
  void for_each(std::uint32_t count, double cycles, const Work &work) {
    const auto range = [](const void *context, std::uint32_t thread, std::uint32_t begin, std::uint32_t end) {
      for (std::uint32_t item = begin; item < end; ++item) (*static_cast<const Work *>(context))(thread, item);
    };
    run({range, &work, count, 1}, cycles);
  }

 private:
  struct Job {
    void (*range)(const void *context, std::uint32_t thread, std::uint32_t begin, std::uint32_t end);
    const void *context;
    std::uint32_t count, pieces;
  };
  /// The pieces that one thread takes first, so that it meets the same data in job after job: the next one in the
  /// low half, and the end in the high half.
  struct alignas(128) Share {
    std::atomic<std::uint64_t> pieces = 0;
  };

  /// The threads and their locks. After a fork the child can neither use nor destroy them.
  struct Workers {
    explicit Workers(std::uint32_t forks) : forks(forks) {}

    std::uint32_t forks;  ///< The number of forks between the first process and the one that owns the threads.
    std::vector<std::thread> threads;
    std::mutex mutex;
    std::condition_variable wakeup;
  };

  void abandon_inherited_workers();
  void run(Job job, double cycles);
  void take_pieces(std::uint32_t thread);
  void serve(std::uint32_t thread);

  std::vector<Share> shares_;
  std::unique_ptr<Workers> workers_;
  std::uint32_t wanted_ = 1;  ///< The most threads that a job could use so far.
  Job job_ = {};
  alignas(128) std::atomic<std::uint32_t> unfinished_ = 0;
  alignas(128) std::atomic<std::uint32_t> jobs_ = 0;
  std::atomic<std::uint32_t> sharers_ = 0, sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace primitiv::cpu
