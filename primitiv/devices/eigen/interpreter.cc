// Cuts a compiled loop into strips, shares them among the threads, and carries out the actions for each.
#include <algorithm>

#include "primitiv/devices/eigen/loop.h"
#include "primitiv/plan/philox.h"

namespace primitiv::cpu {

using plan::NONE;
using plan::Term;

class CompiledLoop::Interpreter {
 public:
  /// The excess takes what kernels write past a strip, and keeps registers off each other's cache sets.
  static constexpr std::size_t REGISTER_FLOATS = STRIP_FLOATS + 5 * MAX_LANES;
  /// For use within one action.
  static constexpr u32 SPARE_REGISTERS = 2;

  Interpreter(const CompiledLoop &loop, const Context &context, u32 thread, const Grid &product = {})
      : compiled_(loop),
        kernels_(*loop.kernels_),
        loop_(*loop.loop_),
        context_(context),
        registers_(context.workspaces[thread].floats),
        values_(context.workspaces[thread].values),
        product_(product) {}

  /// `continues` tells that earlier strips have fed the reductions of the same rows.
  void run(const std::vector<Action> &actions, const Strip &strip, bool continues = false) {
    strip_ = strip;
    padded_width_ = (strip.width + kernels_.lanes - 1) & ~(kernels_.lanes - 1);
    for (const Action &action : actions) {
      if (ahead_.height > 0) prefetch_share();
      switch (action.kind) {
        case Action::Kind::EVALUATE: values_[action.term] = evaluate(action); break;
        case Action::Kind::STORE: store(action); break;
        case Action::Kind::REDUCE: reduce(action, continues); break;
      }
    }
  }

  /// Says which strip comes after the next `actions` actions. Its memory is then fetched a share at each of them, so
  /// that memory and arithmetic work at the same time.
  void expect(const Strip &strip, u32 actions) {
    if (compiled_.streams_.empty() || strip.step != 1) return;
    ahead_ = strip.pitch == strip.width ? Strip{strip.first, 1, 0, strip.width * strip.height, 1} : strip;
    fetched_ = 0;
    share_ = round_up(divide_up(strip.width * strip.height, actions), CACHE_LINE);
  }

 private:
  void prefetch_share() {
    for (u32 left = share_; left > 0 && ahead_.height > 0;) {
      const u32 count = std::min(left, ahead_.width - fetched_);
      for (const Stream &stream : compiled_.streams_) {
        const std::size_t first = std::size_t{stream.offset} + ahead_.first + fetched_;
        const char *bytes = reinterpret_cast<const char *>(context_.slots[stream.slot]) + first * stream.element_bytes;
        for (u32 i = 0; i < count * stream.element_bytes; i += CACHE_LINE * sizeof(float))
          __builtin_prefetch(bytes + i, 0, 2);
      }
      left -= count;
      fetched_ += count;
      if (fetched_ < ahead_.width) continue;
      fetched_ = 0;
      ahead_.first += ahead_.pitch;
      --ahead_.height;
    }
  }

  Grid register_grid(u32 number) const { return {registers_ + number * REGISTER_FLOATS, 1, padded_width_}; }
  Grid spare_grid(u32 number) const { return register_grid(compiled_.registers_ + number); }

  /// Term `id` as `reader` sees it, to which a per-row term is a broadcast.
  Grid input(const Term &reader, u32 id) const {
    const Grid &value = values_[id];
    if (reader.per_row || !loop_.terms[id].per_row) return value;
    return compiled_.along_ ? Grid{value.data, 0, value.step} : Grid{value.data, value.step, 0};
  }

  Grid evaluate(const Action &action) const {
    const Term &term = loop_.terms[action.term];
    const Grid target = register_grid(action.target);
    switch (term.kind) {
      case Term::Kind::CONSTANT: return {context_.constants + term.argument, 0, 0};
      case Term::Kind::PRODUCT: return product_;
      case Term::Kind::APPLY: return apply(action, term, target);
      case Term::Kind::LOAD: {
        const ViewWalk &access = compiled_.accesses_[action.access];
        if (is_narrow(term.type)) {
          access.load(term.type, context_.slots[term.slot], strip_, target);
          break;
        }
        const auto grid = action.copies ? std::nullopt : access.in_place(context_.slots[term.slot], strip_);
        if (grid && (grid->step == 0 || grid->step == 1)) return *grid;
        return access.load(context_.slots[term.slot], strip_, target);
      }
      case Term::Kind::GATHER:
        return compiled_.accesses_[action.access].gather(term.type, context_.slots[term.slot], strip_,
                                                         input(term, term.inputs[0]), term.indexing, target);
      case Term::Kind::POSITION: return compiled_.accesses_[action.access].positions(strip_, target);
      case Term::Kind::RANDOM: draw(context_.arguments + term.argument, target); break;
      case Term::Kind::REDUCE: break;
    }
    return target;
  }

  Grid apply(const Action &action, const Term &term, Grid target) const {
    Grid inputs[3] = {};
    bool varies_along = false, varies_across = false;
    for (u32 i = 0; i < plan::info(term.op).arity; ++i) {
      inputs[i] = input(term, term.inputs[i]);
      varies_along |= inputs[i].step != 0;
      varies_across |= inputs[i].pitch != 0;
    }
    const auto kernel = kernels_.apply[static_cast<u32>(term.op)];
    if (action.store != NONE && varies_along && strip_.width == padded_width_) {
      float *memory = context_.slots[loop_.stores[action.store].slot];
      if (const auto grid = compiled_.accesses_[action.access].in_place(memory, strip_); grid && grid->step == 1) {
        kernel(*grid, inputs, strip_.width, strip_.height);
        return *grid;
      }
    }
    // A function of broadcasts is a broadcast.
    kernel(target, inputs, varies_along ? strip_.width : 1, varies_across ? strip_.height : 1);
    return {target.data, varies_along ? 1 : 0, varies_across ? target.pitch : 0};
  }

  void draw(const u32 *words, const Grid &target) const {
    float *spare = spare_grid(0).data;
    const auto draw_lines = [&](u32 first, u32 count, u32 line, u32 lines) {
      kernels_.draw(spare, words, first / 4, first % 4 + count);
      kernels_.copy(subgrid(target, 0, line), {spare + first % 4, strip_.step, strip_.pitch}, strip_.width, lines);
    };
    const u32 line_span = (strip_.width - 1) * strip_.step + 1, span = line_span + (strip_.height - 1) * strip_.pitch;
    if (span <= std::min(SPARE_REGISTERS * STRIP_FLOATS, 2 * strip_.width * strip_.height)) {
      return draw_lines(strip_.first, span, 0, strip_.height);
    }
    for (u32 line = 0; line < strip_.height; ++line) {
      const u32 first = strip_.first + line * strip_.pitch;
      if (line_span <= SPARE_REGISTERS * STRIP_FLOATS) {
        draw_lines(first, line_span, line, 1);
        continue;
      }
      float *to = subgrid(target, 0, line).data;
      for (u32 i = 0; i < strip_.width; ++i) to[i] = plan::uniform_draw(words, first + i * strip_.step);
    }
  }

  void store(const Action &action) const {
    const plan::Store &store = loop_.stores[action.store];
    const ViewWalk &access = compiled_.accesses_[action.access];
    float *memory = context_.slots[store.slot];
    const Grid &value = values_[store.term];
    if (store.index != NONE) {
      return access.scatter(memory, strip_, input(loop_.terms[store.term], store.index), store, value);
    }
    if (is_narrow(store.type)) {
      if (value.step != 1) kernels_.copy(spare_grid(0), value, strip_.width, strip_.height);
      return access.store(store.type, memory, strip_, value.step == 1 ? value : spare_grid(0));
    }
    const auto grid = access.in_place(memory, strip_);
    if (!grid) return access.store(memory, strip_, value);
    const bool is_there = grid->data == value.data && grid->step == value.step && grid->pitch == value.pitch;
    if (!is_there) kernels_.copy(*grid, value, strip_.width, strip_.height);
  }

  void reduce(const Action &action, bool continues) const {
    const Term &term = loop_.terms[action.term];
    Grid source = input(Term{.kind = Term::Kind::APPLY}, term.inputs[0]);
    if (source.step == 0) {
      kernels_.copy(spare_grid(0), source, strip_.width, strip_.height);
      source = spare_grid(0);
    }
    const Grid totals[] = {register_grid(action.target), spare_grid(1)};
    kernels_.fold(term.op, compiled_.along_, totals[continues ? 1 : 0].data, source, strip_.width, strip_.height);
    if (continues) {
      kernels_.apply[static_cast<u32>(term.op)](totals[0], totals, compiled_.along_ ? strip_.height : strip_.width, 1);
    }
    values_[action.term] = totals[0];
  }

  const CompiledLoop &compiled_;
  const Kernels &kernels_;
  const plan::Loop &loop_;
  const Context &context_;
  float *registers_;
  Grid *values_;
  Grid product_;
  Strip strip_ = {};
  u32 padded_width_ = 0;
  Strip ahead_ = {};             ///< The lines of the next strip that have not been fetched whole.
  u32 fetched_ = 0, share_ = 0;  ///< In positions: how much of the first of them has, and how much one action fetches.
};

WorkspaceSize CompiledLoop::workspace_size() const {
  return {(registers_ + Interpreter::SPARE_REGISTERS) * Interpreter::REGISTER_FLOATS, loop_->terms.size()};
}

void CompiledLoop::run(const Context &context) const { loop_->rows ? run_rows(context) : run_map(context); }

void CompiledLoop::run_map(const Context &context) const {
  const u32 strips_per_line = divide_up(shape_.pitch, shape_.width);
  const u32 strips_per_plane = strips_per_line * divide_up(plane_lines_, shape_.height);
  const u32 strips = strips_per_plane * (loop_->size / shape_.pitch / plane_lines_);
  const auto strip_of = [&](u32 item) {
    const u32 plane = item / strips_per_plane, within = item % strips_per_plane;
    const u32 i = within % strips_per_line * shape_.width, line = within / strips_per_line * shape_.height;
    return Strip{i + (line + plane * plane_lines_) * shape_.pitch, 1, shape_.pitch,
                 std::min(shape_.width, shape_.pitch - i), std::min(shape_.height, plane_lines_ - line)};
  };
  context.pool.for_each(strips, cycles_, [&](u32 thread, u32 item) {
    Interpreter interpreter(*this, context, thread);
    if (!streams_.empty() && item + 1 < strips) interpreter.expect(strip_of(item + 1), actions_);
    interpreter.run(sweeps_[0].per_position, strip_of(item));
  });
}

void CompiledLoop::run_rows(const Context &context) const {
  const plan::Rows &rows = *loop_->rows;
  const u32 part_length = rows.part_length(), strip_length = along_ ? shape_.width : shape_.height;
  // Rows are independent, so sharing them out by the number of threads cannot change a result.
  const u32 threads = context.pool.threads_for(cycles_);
  const u32 groups_wanted = std::min(divide_up(threads, fixed_.size * rows.parts), most_groups_);
  const u32 fewest_groups = divide_up(grouped_.size, along_ ? shape_.height : shape_.width);
  const u32 group = round_up(divide_up(grouped_.size, round_up(fewest_groups, groups_wanted)), along_ ? 1 : MAX_LANES);
  const u32 groups = divide_up(grouped_.size, group), items = groups * rows.parts * fixed_.size;

  /// Neighbouring rows, or the same part of each.
  struct Group {
    u32 first_row, first_position, count, length;
  };
  const auto group_of = [&](u32 item) {
    const u32 start = item % groups * group, part = item / groups % rows.parts, fixed = item / groups / rows.parts;
    return Group{start * grouped_.row_stride + part * rows.inner + fixed * fixed_.row_stride,
                 start * grouped_.position_stride + part * part_length * rows.inner + fixed * fixed_.position_stride,
                 std::min(group, grouped_.size - start), std::min(part_length, rows.length - part * part_length)};
  };
  const auto strip_of = [&](const Group &own, u32 done) {
    const u32 taken = std::min(strip_length, own.length - done);
    return Strip{own.first_position + done * rows.inner, shape_.step, shape_.pitch, along_ ? taken : own.count,
                 along_ ? own.count : taken};
  };
  context.pool.for_each(items, cycles_, [&](u32 thread, u32 item) {
    const Group own = group_of(item);
    Interpreter interpreter(*this, context, thread);
    if (whole_rows_ && !streams_.empty() && item + 1 < items)
      interpreter.expect(strip_of(group_of(item + 1), 0), actions_);
    for (const Sweep &sweep : sweeps_) {
      interpreter.run(sweep.per_row, {own.first_row, grouped_.row_stride, 0, own.count, 1});
      const auto actions = static_cast<u32>(sweep.per_position.size());
      for (u32 done = 0; done < own.length && actions > 0; done += std::min(strip_length, own.length - done)) {
        if (own.length - done > strip_length) interpreter.expect(strip_of(own, done + strip_length), actions);
        interpreter.run(sweep.per_position, strip_of(own, done), done > 0);
      }
    }
  });
}

void CompiledLoop::finish_product(const Context &context, u32 thread, const Strip &strip, const Grid &product) const {
  const u32 height = STRIP_FLOATS / round_up(strip.width, MAX_LANES);
  for (u32 line = 0; line < strip.height; line += height) {
    const Strip part{strip.first + line * strip.pitch, 1, strip.pitch, strip.width,
                     std::min(height, strip.height - line)};
    Interpreter(*this, context, thread, subgrid(product, 0, line)).run(sweeps_[0].per_position, part);
  }
}

std::optional<Grid> CompiledLoop::plain_destination(const Context &context, const Strip &strip) const {
  Grid grid;
  const bool is_plain = loop_->terms.size() == 1 && loop_->stores.size() == 1;
  return is_plain && !streams(context, strip, {&grid, 1}).empty() ? std::optional(grid) : std::nullopt;
}

std::span<Grid> CompiledLoop::streams(const Context &context, const Strip &strip, std::span<Grid> room) const {
  std::size_t count = 0;
  for (const Action &action : sweeps_[0].per_position) {
    const Term &term = loop_->terms[action.term];
    const bool stores = action.kind == Action::Kind::STORE;
    if (count == room.size() || (!stores && term.kind != Term::Kind::LOAD)) continue;
    if (is_narrow(stores ? loop_->stores[action.store].type : term.type)) continue;
    float *memory = context.slots[stores ? loop_->stores[action.store].slot : term.slot];
    const auto grid = accesses_[action.access].in_place(memory, strip);
    if (!grid || grid->step != 1 || grid->pitch == 0) continue;
    if (count == 0 || room[count - 1].data != grid->data) room[count++] = *grid;
  }
  return room.first(count);
}

}  // namespace primitiv::cpu
