#include "primitiv/base/lock.h"

#include <chrono>

namespace primitiv::detail {

// `unlock` can overlook a thread that arrives at the same moment, so no thread sleeps for long.
void Lock::wait() {
  std::unique_lock guard(mutex_);
  ++waiters_;
  while (is_held_.exchange(true, std::memory_order_acquire)) released_.wait_for(guard, std::chrono::milliseconds(1));
  --waiters_;
}

void Lock::wake() {
  const std::lock_guard guard(mutex_);
  released_.notify_one();
}

}  // namespace primitiv::detail
