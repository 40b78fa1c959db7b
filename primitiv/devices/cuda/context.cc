// Retains each device's primary context, and releases CUDA objects within it.
#include "primitiv/devices/cuda/context.h"

#include <map>
#include <mutex>

namespace primitiv::devices::cuda {

void *context_of(std::uint32_t ordinal) {
  static std::mutex mutex;
  static auto &contexts = *new std::map<std::uint32_t, void *>;
  const std::lock_guard lock(mutex);
  void *&context = contexts[ordinal];
  if (context == nullptr) {
    int device = 0;
    check(api().cuDeviceGet(&device, static_cast<int>(ordinal)), "finding a device");
    check(api().cuDevicePrimaryCtxRetain(&context, device), "creating a context");
    gpu::watch_for_exit();
  }
  return context;
}

gpu::Handle own(void *context, void *object, Status (*release)(void *), Release when) {
  return {object, [&cu = api(), context, release, when](void *owned) {
            if (gpu::is_exiting() || cu.cuCtxPushCurrent_v2(context) != 0) return;
            if (when == Release::WHEN_IDLE) cu.cuCtxSynchronize();
            release(owned);
            void *left = nullptr;
            cu.cuCtxPopCurrent_v2(&left);
          }};
}

}  // namespace primitiv::devices::cuda
