// A device's primary context, and ownership of the objects in it.
#pragma once

#include "primitiv/devices/cuda/api.h"
#include "primitiv/devices/gpu/driver.h"

namespace primitiv::devices::cuda {

/// Is never released, since buffers may outlive their device and making one takes a large part of a second.
void *context_of(std::uint32_t ordinal);

/// Makes a context current for a scope, and then gives the thread back the one that it had.
class ContextGuard {
 public:
  explicit ContextGuard(void *context) { check(api().cuCtxPushCurrent_v2(context), "entering the context"); }
  ContextGuard(const ContextGuard &) = delete;
  ContextGuard &operator=(const ContextGuard &) = delete;
  ~ContextGuard() { leave_(&left_); }

 private:
  Status (*leave_)(void **) = api().cuCtxPopCurrent_v2;
  void *left_ = nullptr;
};

enum class Release {
  AT_ONCE,
  WHEN_IDLE,  ///< CUDA does not keep it for queued work.
};

gpu::Handle own(void *context, void *object, Status (*release)(void *), Release when = Release::AT_ONCE);

}  // namespace primitiv::devices::cuda
