// Keeps `exit` from destroying what a driver still works with.
#pragma once

#include <memory>

namespace primitiv::devices::gpu {

/// Has the calling thread wait for a queue's work when it ends or calls `exit`, if the queue is still open then.
/// Some drivers compile a kernel when they come to run it. Their compilers make static objects on the way, which `exit`
/// destroys ahead of any handler that was registered earlier. Only a thread's own objects are sure to go before those.
/// `finish` gets the queue once all submitters are idle, and must not throw.
void finish_at_thread_end(std::weak_ptr<void> queue, void (*finish)(void *queue));

}  // namespace primitiv::devices::gpu
