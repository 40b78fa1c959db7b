// Lays out the arrays within the result of a fused attention, or of its gradient.
#include "primitiv/plan/attention.h"

#include "primitiv/base/rounding.h"

namespace primitiv::plan {
namespace {

/// Appends an array of `length` rows of `row` elements for each sample.
Attention::Array append(std::uint64_t &size, u32 head_width, u32 row, u32 length, u32 batch) {
  const Attention::Array array{static_cast<u32>(size), {row, head_width, row * length, 0}};
  size += std::uint64_t{row} * length * batch;
  return array;
}

u32 append_floats(std::uint64_t &size, const Attention &a, u32 each) {
  const auto start = static_cast<u32>(size);
  size += std::uint64_t{each} * per_cell(a.type) * a.queries * a.heads * a.batch;
  return start;
}

}  // namespace

Attention::Layout Attention::forward_layout() const {
  Layout layout{};
  layout.y = append(layout.size, value_width, value_width * heads, queries, batch);
  layout.moments = append_floats(layout.size, *this, 2);
  return layout;
}

Attention::Layout Attention::gradient_layout() const {
  Layout layout = forward_layout();
  std::uint64_t &size = layout.size = 0;
  const u32 q_row = key_width * heads, k_row = key_width * key_heads, v_row = value_width * key_heads;
  if (queries == most_keys) {
    // Stored side by side, the three arrays are already the gradient of a fused QKV projection.
    layout.gq = layout.gk = layout.gv = append(size, key_width, q_row + k_row + v_row, queries, batch);
    layout.gk.offset = q_row;
    layout.gv.offset = q_row + k_row;
    layout.gv.strides.head = value_width;
  } else {
    layout.gq = append(size, key_width, q_row, queries, batch);
    layout.gk = append(size, key_width, k_row, most_keys, batch);
    layout.gv = append(size, value_width, v_row, most_keys, batch);
  }
  layout.statistics = append_floats(size, *this, 4);
  if (!wants_bias_gradient) return layout;
  const u32 pitch = round_up(most_keys, per_vector(type)), rows = bias_varies.by_query ? queries : 1;
  layout.gbias = {static_cast<u32>(size), {pitch, pitch * rows, pitch * rows * heads, 1}};
  size += std::uint64_t{pitch} * rows * heads * batch;
  return layout;
}

}  // namespace primitiv::plan
