// Fused attention and its gradient on the CPU, computed tile by tile as in FlashAttention.
#include "primitiv/devices/eigen/attention.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "primitiv/devices/eigen/view_walk.h"

namespace primitiv::cpu {
namespace {

using plan::Attention;
using plan::Op;

constexpr u32 QUERIES = 64, KEYS = 96;  // Of a tile.
constexpr u32 MIN_SHARED_HEADS = 4;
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
    for (Grid *tile : {&scores, &factors}) *tile = take(KEYS, QUERIES);
    for (Grid *line : {&top, &total, &mean, &spare}) *line = {take(1, QUERIES).data, 1, 0};
    drawn = take(1, KEYS + 3 * MAX_LANES).data;
    if (!a.is_gradient) return;
    gy = take(QUERIES, a.value_width);
    gy_lines = take(a.value_width, QUERIES);
    gscores = take(KEYS, QUERIES);
    gk = take(a.most_keys, a.key_width);
    gv = take(a.most_keys, a.value_width);
  }

  std::size_t floats = 0;
  Grid q{}, k{}, v{}, out{}, q_lines{}, sums{}, scores{}, factors{}, top{}, total{}, mean{}, spare{};
  Grid gy{}, gy_lines{}, gscores{}, gk{}, gv{};
  float *drawn;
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
      if (a_.drops) apply(Op::MULTIPLY, scores, scores, factors, height_);
      round(scores, count_, height_);
      multiply(sums, scores, transposed(v), count_, a_.value_width, height_, !is_first);
    });
    for (u32 i = 0; i < count_; ++i) {
      total.data[i] = 1 / std::max(1.0f, total.data[i]);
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
      for (u32 first = 0; first < a_.queries; first += QUERIES) backward_queries(head, first);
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
  /// The keys that the queries from `first` to `end` can see.
  std::pair<u32, u32> keys_of(u32 first, u32 end) const {
    const auto within = [&](std::int64_t key) { return static_cast<u32>(std::clamp<std::int64_t>(key, 0, keys_)); };
    const std::int64_t shift = std::int64_t{keys_} - a_.queries;
    return {within(first + shift - a_.before), within(end + shift + a_.after)};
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
  }

  /// Calls `visit(is_first)` with each tile's keys, values, scores and factors of dropout ready.
  template <typename Visit>
  void for_each_tile(const Visit &visit) {
    const auto [first_key, end_key] = a_.wants_bias_gradient ? std::pair(0U, keys_) : keys_of(first_, first_ + count_);
    for (key_ = first_key; key_ < end_key; key_ += KEYS) {
      height_ = std::min(KEYS, end_key - key_);
      load(k, Attention::K, a_.k, head_ / sharers(), key_, a_.key_width, height_);
      load(v, Attention::V, a_.v, head_ / sharers(), key_, a_.value_width, height_);
      multiply(scores, q_lines, k, count_, height_, a_.key_width, false);
      for (u32 line = 0; line < height_; ++line) finish_scores(subgrid(scores, 0, line).data, key_ + line);
      if (a_.drops) draw_factors();
      visit(key_ == first_key);
    }
  }

  void finish_scores(float *line, u32 key) const {
    const auto pair = [&](Attention::Operand which, Attention::Strides strides, u32 i) {
      const auto [slot, offset] = step_.operands[which].address();
      return slots_[slot][offset + at(strides, head_, first_ + i) + key * strides.key];
    };
    for (u32 i = 0; a_.has_bias && i < count_; ++i) line[i] += pair(Attention::BIAS, a_.bias, i);
    for (u32 i = 0; a_.has_mask && i < count_; ++i) line[i] = pair(Attention::MASK, a_.mask, i) != 0 ? line[i] : HIDDEN;
    const std::int64_t own = std::int64_t{key} - keys_ + a_.queries - first_;
    const auto lane = [&](std::int64_t i) { return line + std::clamp<std::int64_t>(i, 0, count_); };
    std::fill(line, lane(own - a_.after), HIDDEN);
    std::fill(lane(own + a_.before + 1), lane(count_), HIDDEN);
  }

  void draw_factors() const {
    const u32 block = first_ / Attention::DRAWN_QUERIES, start = block * Attention::DRAWN_QUERIES;
    const u32 queries = std::min(Attention::DRAWN_QUERIES, a_.queries - start);
    const auto [first_key, end_key] = keys_of(start, start + queries);
    const u32 *named = arguments_ + Attention::DRAW, request = named[2] + block;
    const u32 draw[] = {named[0], named[1], request, named[3] + (request < named[2] ? 1 : 0)};
    const auto keep = std::bit_cast<float>(arguments_[Attention::KEEP]);
    // For the bias's gradient, a tile may start before the keys that were drawn for.
    const u32 skipped = std::min(first_key - std::min(first_key, key_), height_);
    std::fill_n(factors.data, height_ * QUERIES, 0.0f);
    for (u32 i = 0; i < count_; ++i) {
      const u32 row = first_ + i - start + queries * (head_ + a_.heads * batch_);
      const u32 position = key_ + skipped - first_key + (end_key - first_key) * row;
      kernels_.draw(drawn, draw, position / 4, height_ + 3);
      for (u32 line = skipped; line < height_; ++line) {
        factors.data[i + line * QUERIES] = drawn[position % 4 + line - skipped] <= keep ? 1 / keep : 0;
      }
    }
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
    for_each_tile([&](bool is_first) { backward_tile(is_first); });
    apply(Op::MULTIPLY, sums, sums, {&scale_, 0, 0}, a_.key_width);
    store_queries(layout_.gq, a_.key_width);
  }

  void backward_tile(bool is_first) {
    exponentiate();
    apply(Op::MULTIPLY, scores, scores, total, height_);
    multiply(gscores, gy_lines, v, count_, height_, a_.value_width, false);
    if (a_.drops) apply(Op::MULTIPLY, gscores, gscores, factors, height_);
    apply(Op::SUBTRACT, gscores, gscores, mean, height_);
    apply(Op::MULTIPLY, gscores, gscores, scores, height_);
    if (a_.drops) apply(Op::MULTIPLY, scores, scores, factors, height_);
    round(scores, count_, height_);
    round(gscores, count_, height_);
    for (u32 i = 0; a_.wants_bias_gradient && i < count_; ++i) {
      const u32 start = result_.offset + layout_.gbias.offset + at(layout_.gbias.strides, head_, first_ + i) + key_;
      for (u32 line = 0; line < height_; ++line)
        plan::store(a_.type, slots_[result_.slot], start + line, gscores.data[i + line * QUERIES]);
    }
    multiply(sums, gscores, transposed(k), count_, a_.key_width, height_, !is_first);
    multiply(subgrid(gk, 0, key_), q, gscores, a_.key_width, height_, count_, true);
    multiply(subgrid(gv, 0, key_), gy, scores, a_.value_width, height_, count_, true);
  }

  const Kernels &kernels_;
  const plan::AttentionStep &step_;
  const Attention &a_;
  std::span<float *const> slots_;
  const u32 *arguments_;
  plan::Address result_;
  Attention::Layout layout_;
  u32 keys_;
  float scale_;
  u32 batch_, head_ = 0;
  u32 first_ = 0, count_ = 0;  ///< The tile's queries,
  u32 key_ = 0, height_ = 0;   ///< and its keys.
};

}  // namespace

bool CompiledAttention::suits(const Attention &a) {
  return a.queries <= Attention::DRAWN_QUERIES || a.key_heads * a.batch >= MIN_SHARED_HEADS;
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
