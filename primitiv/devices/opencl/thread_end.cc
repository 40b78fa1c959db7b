#include "primitiv/devices/opencl/thread_end.h"

#include <unistd.h>

#include <utility>
#include <vector>

#include "primitiv/devices/gpu/submitter.h"
#include "primitiv/devices/opencl/api.h"

namespace primitiv::devices::opencl {
namespace {

// In Mesa 22's rusticl, clFinish does not wait for work that was already flushed. Errors have nowhere to go.
void await_work(cl_command_queue queue) {
  cl_event end = nullptr;
  if (clEnqueueMarkerWithWaitList(queue, 0, nullptr, &end) != CL_SUCCESS) return;
  clWaitForEvents(1, &end);
  clReleaseEvent(end);
}

thread_local bool has_ended = false;  // The destructor of a global may still open a device.

struct ThreadEnd {
  ~ThreadEnd() {
    has_ended = true;
    if (getpid() != process) return;  // A forked child lacks the driver's threads.
    for (const std::weak_ptr<void> &each : queues) {
      if (const std::shared_ptr<void> queue = each.lock()) {
        gpu::Submitter::await_everyone();
        await_work(static_cast<cl_command_queue>(queue.get()));
      }
    }
  }

  pid_t process = getpid();
  std::vector<std::weak_ptr<void>> queues;
};

}  // namespace

void finish_at_thread_end(std::weak_ptr<void> queue) {
  if (has_ended) return;
  thread_local ThreadEnd thread_end;
  std::erase_if(thread_end.queues, [](const std::weak_ptr<void> &each) { return each.expired(); });
  thread_end.queues.push_back(std::move(queue));
}

}  // namespace primitiv::devices::opencl
