#include "primitiv/core/draw_log.h"

#include "primitiv/core/access.h"
#include "primitiv/core/rehearsal.h"

namespace primitiv::ops {
namespace {

thread_local DrawLog *current = nullptr;

}  // namespace

DrawLog::DrawLog(std::vector<Draw> &draws, Mode mode)
    : draws_(draws), next_(mode == REPEAT ? 0 : draws.size()), outer_(std::exchange(current, this)) {}

DrawLog::~DrawLog() { current = outer_; }

Draw next_draw(Device &device) {
  if (current != nullptr && current->next_ < current->draws_.size()) return current->draws_[current->next_++];
  detail::Rehearsal::note(device);
  const Draw draw = detail::Access::runtime(device)->next_draw();
  if (current != nullptr) {
    current->draws_.push_back(draw);
    ++current->next_;
  }
  return draw;
}

}  // namespace primitiv::ops
