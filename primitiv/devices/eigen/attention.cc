// Fused attention and its gradient on the CPU, computed tile by tile as in FlashAttention.
#include "primitiv/devices/eigen/attention.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "primitiv/devices/eigen/view_walk.h"
#include "primitiv/plan/attention_dropout.h"

namespace primitiv::cpu {
namespace {

using plan::Attention;
using plan::Op;

constexpr u32 QUERIES = 64, KEYS = 96;  // Of a tile.
constexpr u32 MIN_SHARED_HEADS = 4, MOST_UNSHARED_QUERIES = 256;
constexpr float HIDDEN = -std::numeric_limits<float>::infinity();

/// A thread's buffers. Those whose names end in `_lines`, and the sums and scores, have one float for each of QUERIES
/// in a line. The others hold one query or key in a line.
struct Buffers {
  /// With a null `start` it only counts.
  Buffers(const Attention &a, float *start) {
    const auto take = [&](std::size_t lines, u32 length) {
      const u32 pitch = round_up(length, MAX_LANES);
      const std::size_t first = std::exchange(floats, floats + lines * pitch);
      return Grid{start != nullptr ? start + first : nullptr, 1, pitch};
    };
    const u32 widest = std::max(a.key_width, a.value_width);
    q = take(QUERIES, a.key_width);
    k = take(KEYS, a.key_width);
    v = take(KEYS, a.value_width);
    out = take(QUERIES, widest);
    q_lines = take(a.key_width, QUERIES);
    sums = take(widest, QUERIES);
    scores = take(KEYS, QUERIES);
    if (a.has_mask) shown = take(KEYS, QUERIES);
    if (a.has_softcap) tanhs = take(KEYS, QUERIES);
    for (Grid *line : {&top, &total, &mean, &spare}) *line = {take(1, QUERIES).data, 1, 0};
    for (float **line : {&drawn, &is_seen}) *line = take(1, KEYS + 3 * MAX_LANES).data;
    // The gradient of the scores is not yet there when the bias is added.
    if (a.has_bias || a.is_gradient) added = gscores = take(KEYS, QUERIES);
    if (!a.is_gradient) return;
    gy = take(QUERIES, a.value_width);
    gy_lines = take(a.value_width, QUERIES);
    if (a.wants_bias_gradient) gbias = a.bias_varies.by_query ? take(QUERIES, KEYS) : take(1, a.most_keys);
    gk = take(a.most_keys, a.key_width);
    gv = take(a.most_keys, a.value_width);
  }

  std::size_t floats = 0;
  Grid q{}, k{}, v{}, out{}, q_lines{}, sums{}, scores{}, top{}, total{}, mean{}, spare{};
  Grid shown{}, added{}, tanhs{};  ///< A tile of the mask, of the bias, and of the scores over their soft cap.
  Grid gy{}, gy_lines{}, gscores{}, gk{}, gv{};
  Grid gbias{};  ///< A tile with a line for each query, or the sums for all keys if the queries share the bias.
  float *drawn, *is_seen;
};

Grid transposed(const Grid &grid) { return {grid.data, grid.pitch, grid.step}; }

/// Some queries of one head and sample, against all their keys.
class Sweep : Buffers {
 public:
  Sweep(const Kernels &kernels, const plan::AttentionStep &step, const Context &context, u32 thread, u32 batch)
      : Buffers(step.sizes, context.workspaces[thread].floats),
        kernels_(kernels),
        step_(step),
        a_(step_.sizes),
        slots_(context.slots),
        arguments_(context.arguments + step_.argument),
        result_(step.result.address()),
        layout_(a_.is_gradient ? a_.gradient_layout() : a_.forward_layout()),
        keys_(arguments_[Attention::KEYS]),
        scale_(std::bit_cast<float>(arguments_[Attention::SCALE])),
        softcap_(std::bit_cast<float>(arguments_[Attention::SOFTCAP])),
        batch_(batch) {}

  void forward(u32 head, u32 first) {
    begin(head, first);
    std::fill_n(top.data, QUERIES, std::numeric_limits<float>::lowest());
    std::fill_n(total.data, QUERIES, 0.0f);
    for_each_tile([&](bool is_first) {
      kernels_.fold(Op::MAX, false, spare.data, scores, count_, height_);
      apply(Op::MAX, spare, spare, top, 1);
      apply(Op::SUBTRACT, top, top, spare, 1);
      apply(Op::EXP, mean, top, {}, 1);
      std::copy_n(spare.data, QUERIES, top.data);
      if (!is_first) apply(Op::MULTIPLY, sums, sums, mean, a_.value_width);
      apply(Op::MULTIPLY, total, total, mean, 1);
      exponentiate();
      kernels_.fold(Op::ADD, false, spare.data, scores, count_, height_);
      apply(Op::ADD, total, total, spare, 1);
      drop(scores);
      round(scores, count_, height_);
      multiply(sums, scores, transposed(v), count_, a_.value_width, height_, !is_first);
    });
    for (u32 i = 0; i < count_; ++i) {
      // A share of 0 marks a query that sees no key.
      total.data[i] = total.data[i] == 0 ? 0 : 1 / std::max(1.0f, total.data[i]);
      const float moments[] = {top.data[i], total.data[i]};
      std::memcpy(moments_in(result_) + 2 * i, moments, sizeof moments);
    }
    apply(Op::MULTIPLY, sums, sums, total, a_.value_width);
    store_queries(layout_.y, a_.value_width);
  }

  void backward(u32 key_head) {
    std::fill_n(gk.data, keys_ * gk.pitch, 0.0f);
    std::fill_n(gv.data, keys_ * gv.pitch, 0.0f);
    for (u32 head = key_head * sharers(); head < (key_head + 1) * sharers(); ++head) {
      const bool sums_bias = a_.wants_bias_gradient && !a_.bias_varies.by_query;
      if (sums_bias) std::fill_n(gbias.data, keys_, 0.0f);
      for (u32 first = 0; first < a_.queries; first += QUERIES) backward_queries(head, first);
      if (sums_bias) store(layout_.gbias, head, 0, gbias, keys_, 1);
    }
    store(layout_.gk, key_head, 0, gk, a_.key_width, keys_);
    store(layout_.gv, key_head, 0, gv, a_.value_width, keys_);
  }

 private:
  u32 sharers() const { return a_.heads / a_.key_heads; }
  u32 at(Attention::Strides strides, u32 head, u32 position) const {
    return position * strides.position + head * strides.head + batch_ * strides.batch;
  }
  float *moments_in(plan::Address y) const {
    const u32 start = (y.offset + layout_.moments) / per_cell(a_.type);
    return slots_[y.slot] + start + std::size_t{2} * (first_ + a_.queries * (head_ + a_.heads * batch_));
  }
  float *pairs_at(Attention::Operand which, Attention::Strides strides, u32 query, u32 key) const {
    const auto [slot, offset] = step_.operands[which].address();
    return slots_[slot] + (offset + at(strides, head_, query) + key * strides.key);
  }
  /// Where the packed sequence that holds a position begins and ends.
  std::pair<u32, u32> sequence_of(u32 position) const {
    const float *bounds = pairs_at(Attention::PACKING, a_.packing, position, 0);
    return {plan::decode_index(bounds[0]), plan::decode_index(bounds[1])};
  }
  /// The keys that the block's queries can see, whatever the mask.
  std::pair<u32, u32> keys_of_block() const {
    const u32 lowest = a_.is_packed ? sequence_of(first_).first : 0;
    const u32 highest = a_.is_packed ? sequence_of(first_ + count_ - 1).second : keys_;
    const auto within = [&](std::int64_t key) {
      return static_cast<u32>(std::clamp<std::int64_t>(key, lowest, highest));
    };
    const std::int64_t own = std::int64_t{keys_} - a_.queries + first_;
    return {within(own - a_.before), within(own + count_ + a_.after)};
  }

  void apply(Op op, const Grid &to, const Grid &x, const Grid &y, u32 lines) const {
    const Grid inputs[] = {x, y};
    kernels_.apply[static_cast<u32>(op)](to, inputs, count_, lines);
  }
  void round(const Grid &grid, u32 width, u32 lines) const {
    if (is_narrow(a_.type)) kernels_.apply[static_cast<u32>(plan::rounding_to(a_.type))](grid, &grid, width, lines);
  }
  void exponentiate() const {
    apply(Op::SUBTRACT, scores, scores, top, height_);
    apply(Op::EXP, scores, scores, {}, height_);
  }

  void multiply(const Grid &to, const Grid &a, const Grid &b, u32 rows, u32 columns, u32 depth, bool adds) const {
    const u32 panel = kernels_.panel_packets * kernels_.lanes;
    for (u32 i = 0; i < rows; i += panel) {
      const u32 packets = divide_up(std::min(panel, rows - i), kernels_.lanes);
      for (u32 j = 0; j < columns; j += PANEL_COLUMNS) {
        const Panels panels{subgrid(a, i, 0), subgrid(b, 0, j), subgrid(to, i, j), depth, adds, nullptr, {}};
        kernels_.multiply[packets - 1][std::min(PANEL_COLUMNS, columns - j) - 1](panels);
      }
    }
  }

  void load(const Grid &to, Attention::Operand which, Attention::Strides strides, u32 head, u32 first, u32 width,
            u32 rows) const {
    const auto [slot, offset] = step_.operands[which].address();
    const u32 start = offset + at(strides, head, first);
    const std::ptrdiff_t pitch = static_cast<plan::i32>(strides.position);
    if (!is_narrow(a_.type)) return kernels_.copy(to, {slots_[slot] + start, 1, pitch}, width, rows);
    kernels_.widen(to, {a_.type, slots_[slot], start, static_cast<std::size_t>(pitch)}, width, rows);
  }
  void store(Attention::Array array, u32 head, u32 first, const Grid &from, u32 width, u32 rows) const {
    const u32 start = result_.offset + array.offset + at(array.strides, head, first);
    if (!is_narrow(a_.type))
      return kernels_.copy({slots_[result_.slot] + start, 1, array.strides.position}, from, width, rows);
    round(from, width, rows);
    kernels_.narrow({a_.type, slots_[result_.slot], start, array.strides.position}, from, width, rows);
  }
  void store_queries(Attention::Array array, u32 width) const {
    kernels_.copy(out, transposed(sums), width, count_);
    store(array, head_, first_, out, width, count_);
  }
  /// The lanes past the last query are zero, since stale numbers there could be slow ones.
  void to_lines(const Grid &lines, const Grid &rows, u32 width) const {
    if (count_ < QUERIES) std::fill_n(lines.data, width * QUERIES, 0.0f);
    kernels_.copy(lines, transposed(rows), count_, width);
  }

  /// Starts a block of queries, and multiplies them by the scale.
  void begin(u32 head, u32 first) {
    head_ = head;
    first_ = first;
    count_ = std::min(QUERIES, a_.queries - first);
    load(q, Attention::Q, a_.q, head, first, a_.key_width, count_);
    const Grid factors_of_q[] = {q, {&scale_, 0, 0}};
    kernels_.apply[static_cast<u32>(Op::MULTIPLY)](q, factors_of_q, a_.key_width, count_);
    to_lines(q_lines, q, a_.key_width);
    if (a_.drops)
      draw_numbers(query_numbers_, plan::dropout_run(a_.queries) * (head + a_.heads * batch_) + first, count_);
  }

  /// Calls `visit(is_first)` for each tile that is not hidden, with its keys, values and scores ready. If there is
  /// none, the sums become 0.
  template <typename Visit>
  void for_each_tile(const Visit &visit) {
    const auto [first_key, end_key] = keys_of_block();
    bool is_first = true;
    for (key_ = first_key; key_ < end_key; key_ += height_) {
      height_ = std::min(KEYS, end_key - key_);
      if (a_.has_mask && !trim_to_mask()) continue;
      load(k, Attention::K, a_.k, head_ / sharers(), key_, a_.key_width, height_);
      load(v, Attention::V, a_.v, head_ / sharers(), key_, a_.value_width, height_);
      multiply(scores, q_lines, k, count_, height_, a_.key_width, false);
      finish_scores();
      if (a_.drops) draw_key_numbers();
      visit(std::exchange(is_first, false));
    }
    if (is_first) std::fill_n(sums.data, std::max(a_.key_width, a_.value_width) * QUERIES, 0.0f);
  }

  /// The tile's part of a mask or a bias, in a form that `apply` takes. It may be copied to `room`.
  Grid tile_of(Attention::Operand which, Attention::Strides strides, const Grid &room) const {
    const Grid given{pairs_at(which, strides, first_, key_), static_cast<plan::i32>(strides.position),
                     static_cast<plan::i32>(strides.key)};
    if (given.step == 0) return given;
    kernels_.copy(room, given, count_, height_);
    return room;
  }

  /// Notes which of the tile's keys some query sees, and drops the unseen ones at its ends. Returns false if no key is
  /// seen.
  bool trim_to_mask() {
    mask_ = tile_of(Attention::MASK, a_.mask, shown);
    if (mask_.step == 0) {
      kernels_.copy({is_seen, 1, 0}, transposed(mask_), height_, 1);
    } else {
      kernels_.fold(Op::MAX, true, is_seen, mask_, count_, height_);
    }
    u32 first = 0;
    while (first < height_ && is_seen[first] == 0) ++first;
    if (first == height_) return false;
    while (is_seen[height_ - 1] == 0) --height_;
    if (first == 0) return true;
    std::copy(is_seen + first, is_seen + height_, is_seen);
    mask_ = subgrid(mask_, 0, first);
    key_ += first;
    height_ -= first;
    return true;
  }

  /// Caps the scores, adds the bias, and hides the pairs that do not meet.
  void finish_scores() {
    if (a_.has_softcap) {
      float reciprocal = 1 / softcap_;
      apply(Op::MULTIPLY, tanhs, scores, {&reciprocal, 0, 0}, height_);
      apply(Op::TANH, tanhs, tanhs, {}, height_);
      apply(Op::MULTIPLY, scores, tanhs, {&softcap_, 0, 0}, height_);
    }
    if (a_.has_bias) apply(Op::ADD, scores, scores, tile_of(Attention::BIAS, a_.bias, added), height_);
    if (a_.has_mask && mask_.step != 0) {
      float hidden = HIDDEN;
      const Grid choices[] = {mask_, scores, {&hidden, 0, 0}};
      kernels_.apply[static_cast<u32>(Op::SELECT)](scores, choices, count_, height_);
    }
    for (u32 line = 0; line < height_; ++line) hide_queries(line);
  }

  /// Hides a key from the queries outside its window or its sequence, or from all if the mask does.
  void hide_queries(u32 line) const {
    const std::int64_t own = std::int64_t{key_ + line} - keys_ + a_.queries;
    std::int64_t begin = own - a_.after, end = own + a_.before + 1;
    if (a_.is_packed) {
      const auto [sequence_begin, sequence_end] = sequence_of(key_ + line);
      begin = std::max<std::int64_t>(begin, sequence_begin);
      end = std::min<std::int64_t>(end, sequence_end);
    }
    if (a_.has_mask && is_seen[line] == 0) {
      // It may hold a NaN, which a weight of 0 would not cancel.
      std::fill_n(subgrid(k, 0, line).data, a_.key_width, 0.0f);
      std::fill_n(subgrid(v, 0, line).data, a_.value_width, 0.0f);
      end = begin;
    }
    float *const lanes = subgrid(scores, 0, line).data;
    const auto lane = [&](std::int64_t query) { return lanes + std::clamp<std::int64_t>(query - first_, 0, count_); };
    std::fill(lanes, lane(begin), HIDDEN);
    std::fill(lane(end), lanes + count_, HIDDEN);
  }

  void draw_numbers(u32 *numbers, u32 position, u32 count) const {
    kernels_.draw(drawn, arguments_ + Attention::DRAW, position / 4, count + 3);
    std::ranges::transform(std::span(drawn + position % 4, count), numbers, plan::dropout_number);
  }
  void draw_key_numbers() {
    const u32 of_queries = plan::dropout_run(a_.queries) * a_.heads * a_.batch;
    const u32 run = head_ / sharers() + a_.key_heads * batch_;
    draw_numbers(key_numbers_, of_queries + plan::dropout_run(keys_) * run + key_, height_);
  }
  void drop(const Grid &tile) const {
    const Dropout dropout{query_numbers_, key_numbers_, arguments_[Attention::DROPOUT_LIMIT],
                          std::bit_cast<float>(arguments_[Attention::DROPOUT_FACTOR])};
    if (a_.drops) kernels_.drop(tile, dropout, count_, height_);
  }

  void backward_queries(u32 head, u32 first) {
    begin(head, first);
    load(gy, Attention::GY, a_.gy, head, first, a_.value_width, count_);
    load(out, Attention::Y, layout_.y.strides, head, first, a_.value_width, count_);
    to_lines(gy_lines, gy, a_.value_width);
    to_lines(sums, out, a_.value_width);
    // For each query, the sum over keys of weight times the weight's gradient.
    apply(Op::MULTIPLY, sums, sums, gy_lines, a_.value_width);
    kernels_.fold(Op::ADD, false, mean.data, sums, count_, a_.value_width);
    for (Grid *line : {&top, &total}) {
      std::fill_n(line->data, QUERIES, 0.0f);
      kernels_.copy(*line, {moments_in(step_.operands[Attention::Y].address()) + (line == &top ? 0 : 1), 2, 0}, count_,
                    1);
    }
    // A query that sees no key may hold a NaN, which a weight of 0 would not cancel.
    for (u32 i = 0; i < count_; ++i) {
      if (total.data[i] == 0) std::fill_n(subgrid(q, 0, i).data, a_.key_width, 0.0f);
    }
    stored_keys_ = 0;
    for_each_tile([&](bool is_first) { backward_tile(is_first); });
    if (a_.wants_bias_gradient && a_.bias_varies.by_query) zero_bias_gradient_before(keys_);
    apply(Op::MULTIPLY, sums, sums, {&scale_, 0, 0}, a_.key_width);
    store_queries(layout_.gq, a_.key_width);
  }

  void backward_tile(bool is_first) {
    exponentiate();
    apply(Op::MULTIPLY, scores, scores, total, height_);
    multiply(gscores, gy_lines, v, count_, height_, a_.value_width, false);
    drop(gscores);
    apply(Op::SUBTRACT, gscores, gscores, mean, height_);
    apply(Op::MULTIPLY, gscores, gscores, scores, height_);
    if (a_.wants_bias_gradient) add_bias_gradient();
    if (a_.has_softcap) apply_slope_of_cap();
    drop(scores);
    round(scores, count_, height_);
    round(gscores, count_, height_);
    multiply(sums, gscores, transposed(k), count_, a_.key_width, height_, !is_first);
    multiply(subgrid(gk, 0, key_), q, gscores, a_.key_width, height_, count_, true);
    multiply(subgrid(gv, 0, key_), gy, scores, a_.value_width, height_, count_, true);
  }

  /// A hidden pair's gradient stays 0, even if its score was a NaN.
  void apply_slope_of_cap() const {
    float one = 1;
    apply(Op::TANH_BACKWARD, tanhs, {&one, 0, 0}, tanhs, height_);
    apply(Op::MUL_NO_NAN, gscores, gscores, tanhs, height_);
  }

  /// Where the gradient of the bias lies for one key.
  Attention::Array bias_gradient_at(u32 key) const { return {layout_.gbias.offset + key, layout_.gbias.strides}; }

  void add_bias_gradient() {
    if (!a_.bias_varies.by_query) {
      kernels_.fold(Op::ADD, true, drawn, gscores, count_, height_);
      for (u32 line = 0; line < height_; ++line) gbias.data[key_ + line] += drawn[line];
      return;
    }
    zero_bias_gradient_before(key_);
    kernels_.copy(gbias, transposed(gscores), height_, count_);
    store(bias_gradient_at(key_), head_, first_, gbias, height_, count_);
    stored_keys_ = key_ + height_;
  }

  /// For the keys that were skipped.
  void zero_bias_gradient_before(u32 end) const {
    std::fill_n(gbias.data, KEYS, 0.0f);
    for (u32 key = stored_keys_; key < end; key += KEYS)
      store(bias_gradient_at(key), head_, first_, {gbias.data, 1, 0}, std::min(KEYS, end - key), count_);
  }

  const Kernels &kernels_;
  const plan::AttentionStep &step_;
  const Attention &a_;
  std::span<float *const> slots_;
  const u32 *arguments_;
  plan::Address result_;
  Attention::Layout layout_;
  u32 keys_;
  float scale_, softcap_;
  u32 query_numbers_[QUERIES] = {}, key_numbers_[KEYS] = {};  ///< For dropout.
  u32 batch_, head_ = 0;
  u32 first_ = 0, count_ = 0;  ///< The tile's queries,
  u32 key_ = 0, height_ = 0;   ///< and its keys.
  Grid mask_ = {};             ///< The tile's part of the mask.
  u32 stored_keys_ = 0;        ///< How much of the block's rows of the bias's gradient has been stored.
};

}  // namespace

bool CompiledAttention::suits(const Attention &a) {
  return a.is_packed || a.queries <= MOST_UNSHARED_QUERIES || a.key_heads * a.batch >= MIN_SHARED_HEADS;
}

WorkspaceSize CompiledAttention::workspace_size() const { return {Buffers(step_->sizes, nullptr).floats}; }

void CompiledAttention::run(const Context &context) const {
  const Attention &a = step_->sizes;
  const u32 keys = context.arguments[step_->argument + Attention::KEYS];
  const double cycles = 1.0 * a.batch * a.heads * round_up(a.queries, kernels_->lanes) * keys *
                        (a.key_width + a.value_width) / kernels_->lanes;
  if (a.is_gradient) {
    return context.pool.for_each(a.batch * a.key_heads, 2.5 * cycles, [&](u32 thread, u32 item) {
      Sweep(*kernels_, *step_, context, thread, item / a.key_heads).backward(item % a.key_heads);
    });
  }
  const u32 blocks = divide_up(a.queries, QUERIES);
  context.pool.for_each(a.batch * a.heads * blocks, cycles, [&](u32 thread, u32 item) {
    Sweep(*kernels_, *step_, context, thread, item / blocks / a.heads)
        .forward(item / blocks % a.heads, item % blocks * QUERIES);
  });
}

}  // namespace primitiv::cpu
