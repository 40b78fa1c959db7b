#include "primitiv/core/draw_log.h"

#include "primitiv/core/access.h"
#include "primitiv/core/rehearsal.h"

namespace primitiv::ops {
namespace {

thread_local DrawLog *current = nullptr;

}  // namespace

DrawLog::DrawLog(ByOperation &draws, u32 operation)
    : draws_(draws), operation_(operation), outer_(std::exchange(current, this)) {}

DrawLog::~DrawLog() { current = outer_; }

Draw next_draw(Device &device) {
  const auto fresh = [&] {
    detail::Rehearsal::note(device);
    return detail::Access::runtime(device)->next_draw();
  };
  if (current == nullptr) return fresh();
  DrawLog::Draws &noted = current->draws_[current->operation_];
  if (current->next_ == noted.size()) noted.push_back(fresh());
  return noted[current->next_++];
}

}  // namespace primitiv::ops
