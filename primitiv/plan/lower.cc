// Lowering: the rewrites of a recorded program that come before fusion. `Lowering::run` lists them in order.
#include <map>
#include <numeric>
#include <unordered_map>

#include "primitiv/base/rounding.h"
#include "primitiv/plan/key.h"
#include "primitiv/plan/passes.h"
#include "primitiv/plan/rematerialize.h"

namespace primitiv::plan {
namespace {

/// A product with this many columns keeps a device busy by itself, and is never merged. Composed attention relies on
/// that to keep its blocks apart.
constexpr u32 THIN_COLUMNS = 256;
/// How often the search for products to merge may walk the program.
constexpr std::size_t MERGE_WALKS = 64;
/// Many work-items can share a contiguous row, so such a row is split only into parts this many times longer than
/// usual.
constexpr u32 CONTIGUOUS_ROW_FACTOR = 32;
/// A split into fewer parts gains less than the extra launch costs.
constexpr u32 MIN_PARTS = 4;
constexpr u32 SHORTEST_STORED_RUN = 8;

Operand whole(u32 id, u32 size, u32 offset = 0) { return {Operand::Source::VALUE, id, View::dense(size, offset)}; }

/// Turns a copy that reads through `from` and writes through `to` into one that reads its source in order. Returns the
/// view through which that copy writes. Returns nothing unless `from` visits each of the source's `size` elements once
/// and the writes come in runs of useful length.
std::optional<View> as_store(View from, View to, u32 size) {
  struct Axis {
    u32 size, from, to;
  };
  std::vector<Axis> axes;
  // Cuts the axes of both views at each other's ends.
  for (u32 f = 0, t = 0; f < from.rank;) {
    View::Axis &source = from.axes[f], &target = to.axes[t];
    const u32 common = std::min(source.size, target.size);
    if (source.size % common != 0 || target.size % common != 0 || axes.size() == View::MAX_RANK) return std::nullopt;
    axes.push_back({common, source.stride, target.stride});
    source = {source.size / common, source.stride * common};
    target = {target.size / common, target.stride * common};
    if (source.size == 1) ++f;
    if (target.size == 1) ++t;
  }
  std::ranges::sort(axes, {}, &Axis::from);
  View store = View::dense(1, to.offset);
  for (const Axis &axis : axes) {
    if (axis.from != store.size()) return std::nullopt;
    store.append(axis.size, axis.to);
  }
  const bool has_long_runs = store.rank > 0 && store.axes[0].stride == 1 && store.axes[0].size >= SHORTEST_STORED_RUN;
  return has_long_runs && store.size() == size ? std::optional(store) : std::nullopt;
}

/// Where a value now lies within another.
struct Part {
  u32 value, offset;
};
using Moves = std::unordered_map<u32, Part>;

/// Passes append new instructions to `program_`, so that the numbers of values stay fixed. `order_` lists the live
/// instructions in the order of their execution.
class Lowering {
 public:
  Lowering(Program program, const Limits &limits) : program_(std::move(program)), limits_(limits) {
    order_.resize(program_.size());
    std::iota(order_.begin(), order_.end(), 0);
    prune_and_sort();
  }

  Lowered run() {
    merge_products();
    eliminate_common_rearrangements();
    skip_copies();
    if (rematerialize(program_, order_, limits_)) prune_and_sort();
    for (const u32 id : order_) {
      if (program_[id].kind == Kind::REDUCE) split_reduction(id);
      reorder_on_store(program_[id]);
      if (program_[id].kind == Kind::ASSEMBLE) alias_pieces(id);
      if (program_[id].kind == Kind::SCATTER) alias_copy(id, 0, View::dense(program_[id].size));
    }
    prune_and_sort();
    return renumber();
  }

 private:
  u32 append(Instruction instruction) {
    instruction.kept = false;
    program_.push_back(std::move(instruction));
    return static_cast<u32>(program_.size() - 1);
  }

  Instruction make(Kind kind, u32 size, u32 like) const {
    Instruction instruction;
    instruction.kind = kind;
    instruction.size = size;
    instruction.type = program_[like].type;
    instruction.origin = program_[like].origin;
    return instruction;
  }

  /// Drops dead instructions and moves each input before its first reader, disturbing the order no further.
  void prune_and_sort() {
    enum Mark : char { DEAD, LIVE, OPEN, DONE };
    std::vector<Mark> marks(program_.size(), DEAD);
    std::vector<u32> stack, sorted;
    sorted.reserve(program_.size());
    const auto reach = [&](u32 id) {
      if (std::exchange(marks[id], LIVE) == DEAD) stack.push_back(id);
    };
    for (const u32 id : order_) {
      if (program_[id].kept && !program_[id].is_given()) reach(id);
    }
    while (!stack.empty()) {
      const u32 id = stack.back();
      stack.pop_back();
      for_each_input(program_[id], reach);
    }
    for (const u32 root : order_) {
      for (stack.push_back(root); !stack.empty();) {
        const u32 id = stack.back();
        if (marks[id] == LIVE) {
          marks[id] = OPEN;
          const std::ptrdiff_t depth = std::ssize(stack);
          for_each_input(program_[id], [&](u32 input) {
            if (marks[input] == LIVE) stack.push_back(input);
          });
          std::reverse(stack.begin() + depth, stack.end());
          if (std::ssize(stack) > depth) continue;
        }
        stack.pop_back();
        if (marks[id] == OPEN) sorted.push_back(id);
        marks[id] = DONE;
      }
    }
    order_ = std::move(sorted);
  }

  /// Makes the readers of each value in `moved` read the given part of another value instead.
  void redirect(const Moves &moved) {
    for (Instruction &instruction : program_) {
      for (Operand &operand : instruction.operands) {
        const auto found = operand.is_value() ? moved.find(operand.id) : moved.end();
        if (found == moved.end()) continue;
        operand.id = found->second.value;
        operand.view.offset += found->second.offset;
      }
    }
    for (const auto &[id, to] : moved) {
      Instruction copy = make(Kind::MAP, program_[id].size, id);
      copy.kept = program_[id].kept;
      copy.operands.push_back(whole(to.value, copy.size, to.offset));
      program_[id] = std::move(copy);
    }
    prune_and_sort();
  }

  /// Merges thin products that share their left operand into one wide product, if none of them needs the result of
  /// another.
  void merge_products() {
    std::map<Key, std::vector<u32>> families;
    for (const u32 id : order_) {
      if (program_[id].kind != Kind::PRODUCT) continue;
      const Product &p = program_[id].product;
      if (p.form != Product::Form::MATRIX || p.batch_count() > 1 || p.n >= THIN_COLUMNS || p.n >= p.m) continue;
      const Operand &a = program_[id].operands[0];
      Key family;
      append_words(family, a.id, a.view.offset, p.a.transposed, p.a.leading, p.m, p.k);
      append_words(family, p.precision, program_[id].deterministic, program_[program_[id].operands[1].id].type);
      families[family].push_back(id);
    }
    std::size_t walks = 0;
    for (const auto &[key, members] : families) {
      if (members.size() < 2 || ++walks > MERGE_WALKS) continue;
      Moves moved;
      for (const std::vector<u32> &wave : independent_waves(members)) {
        if (wave.size() > 1) merge(wave, moved);
      }
      if (!moved.empty()) redirect(moved);
    }
  }

  /// Groups the members by how many other members precede them on a path. Members with equal counts are independent.
  std::vector<std::vector<u32>> independent_waves(const std::vector<u32> &members) const {
    std::vector<u32> depth(program_.size(), 0);
    for (const u32 id : members) depth[id] = 1;
    for (const u32 id : order_) {
      u32 before = 0;
      for_each_input(program_[id], [&](u32 input) { before = std::max(before, depth[input]); });
      depth[id] += before;
    }
    std::vector<std::vector<u32>> waves(members.size());
    for (const u32 id : members) waves[depth[id] - 1].push_back(id);
    return waves;
  }

  void merge(const std::vector<u32> &wave, Moves &moved) {
    Instruction wide = program_[wave[0]];
    Product &p = wide.product;
    std::uint64_t columns = 0;
    for (const u32 id : wave) columns += program_[id].product.n;
    if (columns * std::max(p.m, p.k) > limits_.largest_buffer) return;

    Instruction right = make(Kind::ASSEMBLE, static_cast<u32>(columns) * p.k, wave[0]);
    right.type = program_[wide.operands[1].id].type;
    const auto wide_id = static_cast<u32>(program_.size() + 1);
    p.n = 0;
    for (const u32 id : wave) {
      const Product &thin = program_[id].product;
      Operand piece = program_[id].operands[1];
      const u32 leading = thin.b.leading;
      piece.view.rank = 0;
      piece.view.append(p.k, thin.b.transposed ? leading : 1).append(thin.n, thin.b.transposed ? 1 : leading);
      right.operands.push_back(piece);
      right.targets.push_back(View::dense(p.k * thin.n, p.k * p.n));
      moved[id] = {wide_id, p.m * p.n};
      p.n += thin.n;
    }
    p.b = {0, p.k, {0, 0}};
    wide.size = p.m * p.n;
    wide.operands[1] = whole(append(std::move(right)), p.k * p.n);
    append(std::move(wide));
  }

  /// Common subexpression elimination for concatenations and paddings. The gradients of a weight and of its bias, and a
  /// merged product, often concatenate the same pieces or pad the same operand.
  void eliminate_common_rearrangements() {
    std::unordered_map<Key, u32, KeyHash> first;
    Moves moved;
    for (const u32 id : order_) {
      const Instruction &made = program_[id];
      const bool pads = made.kind == Kind::GATHER && made.operands[1].source == Operand::Source::POSITION;
      if (made.kind != Kind::ASSEMBLE && !pads) continue;
      Key key;
      append_key(key, made);
      const auto [found, is_new] = first.emplace(std::move(key), id);
      if (!is_new) moved[id] = {found->second, 0};
    }
    if (!moved.empty()) redirect(moved);
  }

  /// If a piece of an ASSEMBLE is only a copy, the ASSEMBLE reads the copy's source instead.
  void skip_copies() {
    bool has_skipped = false;
    for (const u32 id : order_) {
      if (program_[id].kind != Kind::ASSEMBLE) continue;
      for (Operand &piece : program_[id].operands) {
        if (!piece.is_value()) continue;
        const Instruction &copy = program_[piece.id];
        if (copy.kind == Kind::MAP && copy.op == Op::COPY && piece.view.is_identity(copy.size)) {
          piece = copy.operands[0];
          has_skipped = true;
        }
      }
    }
    if (has_skipped) prune_and_sort();
  }

  /// Splits long reductions into stages. That gives parallel work when there are few rows, and it limits rounding
  /// errors.
  void split_reduction(u32 id) {
    for (bool first = true;; first = false) {
      Rows rows = program_[id].rows;
      const u32 shortest = limits_.shortest_part * (rows.inner == 1 ? CONTIGUOUS_ROW_FACTOR : 1);
      const bool in_vectors = limits_.parallel_rows > 1 && !program_[id].deterministic && rows.go_in_vectors();
      const u32 parallel_rows = limits_.parallel_rows * (in_vectors ? per_vector(Type::BF16) : 1);
      u32 for_work = first ? std::min(parallel_rows / rows.count(), rows.length / shortest) : 1;
      if (rows.inner > 1 && for_work < MIN_PARTS && !program_[id].deterministic) for_work = 1;
      // No part may be too long, and none empty.
      rows.parts = std::max(for_work, divide_up(rows.length, limits_.longest_part));
      while (rows.parts > 1 && std::uint64_t{rows.parts - 1} * rows.part_length() >= rows.length) --rows.parts;
      if (rows.parts <= 1) return;
      Instruction partial = program_[id];
      partial.rows = rows;
      partial.size = rows.count();
      const Operand parts = whole(append(std::move(partial)), rows.count());
      program_[id].operands[0] = parts;
      program_[id].rows.length = rows.parts;
    }
  }

  /// Replaces a copy that rearranges a value, such as a transpose, by a rearranged store in the kernel that computes
  /// the value.
  void reorder_on_store(Instruction &instruction) {
    const auto turned = [&](const Operand &piece, const View &target) -> std::optional<View> {
      if (!piece.is_value() || program_[piece.id].is_given() || piece.view.is_contiguous()) return std::nullopt;
      return as_store(piece.view, target, program_[piece.id].size);
    };
    if (instruction.kind == Kind::MAP && instruction.op == Op::COPY &&
        turned(instruction.operands[0], View::dense(instruction.size))) {
      instruction.kind = Kind::ASSEMBLE;
      instruction.targets = {View::dense(instruction.size)};
    }
    for (u32 i = 0; instruction.kind == Kind::ASSEMBLE && i < instruction.targets.size(); ++i) {
      if (const std::optional<View> store = turned(instruction.operands[i], instruction.targets[i])) {
        instruction.operands[i].view = View::dense(store->size());
        instruction.targets[i] = *store;
      }
    }
  }

  /// Lets each piece be computed straight into the assembled value. A piece that is partial, unaligned or already
  /// aliased to another value is copied there instead.
  void alias_pieces(u32 id) {
    for (u32 i = 0; i < program_[id].operands.size(); ++i) {
      const Operand &piece = program_[id].operands[i];
      const View target = program_[id].targets[i];
      const bool fits = piece.is_value() && !program_[piece.id].is_given() && target.is_contiguous() &&
                        program_[piece.id].type == program_[id].type &&
                        target.offset % per_vector(program_[id].type) == 0 &&
                        piece.view.is_identity(program_[piece.id].size);
      if (!fits || !alias_targets_.emplace(piece.id, AliasTarget{id, target}).second) alias_copy(id, i, target);
    }
  }

  void alias_copy(u32 id, u32 operand, const View &target) {
    Instruction copy = make(Kind::MAP, target.size(), id);
    copy.operands.push_back(program_[id].operands[operand]);
    const u32 copy_id = append(std::move(copy));
    program_[id].operands[operand] = whole(copy_id, target.size());
    alias_targets_[copy_id] = {id, target};
  }

  Lowered renumber() {
    std::vector<u32> number(program_.size());
    Lowered lowered{{}, std::vector<AliasTarget>(order_.size()), order_};
    lowered.program.reserve(order_.size());
    for (const u32 id : order_) {
      number[id] = static_cast<u32>(lowered.program.size());
      for_each_input(program_[id], [&](u32 &input) { input = number[input]; });
      lowered.program.push_back(std::move(program_[id]));
    }
    for (const auto &[id, target] : alias_targets_)
      lowered.alias_targets[number[id]] = {number[target.value], target.view};
    return lowered;
  }

  Program program_;
  const Limits &limits_;
  std::vector<u32> order_;
  detail::RecycledHashMap<u32, AliasTarget> alias_targets_;
};

}  // namespace

Lowered lower(Program program, const Limits &limits) { return Lowering(std::move(program), limits).run(); }

}  // namespace primitiv::plan
