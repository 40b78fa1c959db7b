#include "primitiv/tensor/rng_replay.h"

#include "primitiv/model/state_snapshot.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::ops {

Draw next_draw(Device &device) {
  const auto fresh = [&] {
    detail::StateSnapshot::note(device);
    return detail::TensorInternals::runtime(device)->next_draw();
  };
  RngReplay *current = RngReplay::current_;
  if (current == nullptr) return fresh();
  RngReplay::Draws &noted = current->draws_[current->operation_];
  if (current->next_ == noted.size()) noted.push_back(fresh());
  return noted[current->next_++];
}

}  // namespace primitiv::ops
