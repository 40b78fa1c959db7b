// Waits for a thread's queues in the destructor of a thread-local object.
#include "primitiv/devices/gpu/thread_end.h"

#include <unistd.h>

#include <utility>
#include <vector>

#include "primitiv/devices/gpu/submitter.h"

namespace primitiv::devices::gpu {
namespace {

thread_local bool has_ended = false;  // The destructor of a global may still open a device.

struct ThreadEnd {
  ~ThreadEnd() {
    has_ended = true;
    if (getpid() != process) return;  // A forked child lacks the driver's threads.
    for (const auto &[each, finish] : queues) {
      if (const std::shared_ptr<void> queue = each.lock()) {
        Submitter::await_everyone();
        finish(queue.get());
      }
    }
  }

  pid_t process = getpid();
  std::vector<std::pair<std::weak_ptr<void>, void (*)(void *)>> queues;
};

}  // namespace

void finish_at_thread_end(std::weak_ptr<void> queue, void (*finish)(void *queue)) {
  if (has_ended) return;
  thread_local ThreadEnd thread_end;
  std::erase_if(thread_end.queues, [](const auto &each) { return each.first.expired(); });
  thread_end.queues.emplace_back(std::move(queue), finish);
}

}  // namespace primitiv::devices::gpu
