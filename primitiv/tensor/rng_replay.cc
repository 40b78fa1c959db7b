#include "primitiv/tensor/rng_replay.h"

#include "primitiv/tensor/internals.h"

namespace primitiv::ops {

using detail::context;

std::span<const Draw> RngReplay::of(const DrawsByOperation &draws, u32 operation) {
  const auto found = draws.find(operation);
  return found != draws.end() ? found->second : std::span<const Draw>();
}

Draw next_draw(Device &device) {
  const auto fresh = [&] {
    if (context.observer != nullptr) context.observer->before_draw(device);
    return detail::TensorInternals::runtime(device)->next_draw();
  };
  RngReplay *replay = context.rng_replay;
  if (replay == nullptr) return fresh();
  auto &noted = replay->draws_[replay->operation_];
  if (replay->next_ == noted.size()) noted.push_back(fresh());
  return noted[replay->next_++];
}

}  // namespace primitiv::ops
