#include "primitiv/core/draw_log.h"

#include "primitiv/core/access.h"
#include "primitiv/core/rehearsal.h"

namespace primitiv::ops {

Draw next_draw(Device &device) {
  const auto fresh = [&] {
    detail::Rehearsal::note(device);
    return detail::Access::runtime(device)->next_draw();
  };
  DrawLog *current = DrawLog::current_;
  if (current == nullptr) return fresh();
  DrawLog::Draws &noted = current->draws_[current->operation_];
  if (current->next_ == noted.size()) noted.push_back(fresh());
  return noted[current->next_++];
}

}  // namespace primitiv::ops
