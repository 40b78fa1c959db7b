// Keeps `exit` from destroying objects that a driver is still using.
#pragma once

#include <memory>

namespace primitiv::devices::gpu {

/// Makes the calling thread wait for a queue's work when the thread ends or calls `exit`, if the queue is still open
/// then. `finish` is called with the queue once all submitters are idle, and must not throw.
///
/// An `atexit` handler would come too late. Some drivers compile a kernel only when they run it, their compilers create
/// static objects on the way, and `exit` destroys those before it runs a handler that was registered earlier. Only
/// thread-local objects are sure to be destroyed first.
void finish_at_thread_end(std::weak_ptr<void> queue, void (*finish)(void *queue));

}  // namespace primitiv::devices::gpu
