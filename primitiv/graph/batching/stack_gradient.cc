#include "primitiv/graph/batching/stack_gradient.h"

#include <algorithm>

#include "primitiv/graph/batching/batch.h"

namespace primitiv::detail {

void StackGradient::add(const Tensor &g, std::span<const u32> rows) {
  const bool ascends = std::ranges::adjacent_find(rows, std::greater_equal()) == rows.end();
  if (ascends && rows.size() == total_.shape().batch()) return total_.add(g);
  parts_.push_back(g);
  rows_.insert(rows_.end(), rows.begin(), rows.end());
}

Tensor StackGradient::take(RecycledVector<bool> &is_reached) {
  if (!total_.empty()) is_reached.assign(is_reached.size(), true);
  if (parts_.empty()) return total_.empty() ? Tensor() : total_.take();

  // A row without a term gets a position past the end, which reads as zero.
  const auto count = static_cast<u32>(rows_.size());
  IndexList position_of_row(is_reached.size(), count);
  bool has_repeats = false;
  for (u32 position = 0; position < count; ++position) {
    has_repeats |= std::exchange(position_of_row[rows_[position]], position) != count;
    is_reached[rows_[position]] = true;
  }
  // Unlike a scatter, a gather fuses with what follows.
  const Tensor terms = ops::concat(parts_, ops::BATCH);
  has_repeats ? total_.add_rows(terms, rows_, ops::BATCH) : total_.add(pick_rows(terms, position_of_row));
  return total_.take();
}

}  // namespace primitiv::detail
