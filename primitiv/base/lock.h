// A mutex that is cheap when it is not contended.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace primitiv::detail {

/// A mutex that is taken for each recorded instruction and seldom wanted by two threads. It takes one atomic exchange
/// where std::mutex takes two.
class Lock {
 public:
  void lock() {
    if (is_held_.exchange(true, std::memory_order_acquire)) wait();
  }
  void unlock() {
    is_held_.store(false, std::memory_order_release);
    if (waiters_.load(std::memory_order_relaxed) > 0) wake();
  }

 private:
  void wait();
  void wake();

  std::atomic<bool> is_held_ = false;
  std::atomic<int> waiters_ = 0;
  std::mutex mutex_;
  std::condition_variable released_;
};

}  // namespace primitiv::detail
