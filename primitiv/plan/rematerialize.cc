// There are two reasons to duplicate a value. It may be much larger than all that it is computed from, as the gathered
// rows of a graph's edges are. Or it may be read again much later, when its source is still in memory anyway, as the
// input of an activation is by the backward pass.
#include "primitiv/plan/rematerialize.h"

#include <unordered_map>

#include "primitiv/plan/passes.h"

namespace primitiv::plan {
namespace {

/// The most instructions that are duplicated for one value.
constexpr u32 MAX_DUPLICATED = 16;
/// A read counts as much later if so many instructions lie between it and the one before.
constexpr u32 LONG_GAP = 16;
/// A duplicate that joins its reader's kernel costs no pass, so it pays at a size that is so many times smaller.
constexpr u32 FUSED_SIZE_DIVISOR = 4;
/// An expanded value is at least so many times larger than each value that it reads from memory.
constexpr u32 EXPANSION = 2;
/// A value that is so many times smaller than another, such as a statistic, is cheap to keep beside it.
constexpr u32 NEGLIGIBLE = 8;

class Rematerializer {
 public:
  Rematerializer(Program &program, std::span<const u32> order, const Limits &limits)
      : program_(program), order_(order), limits_(limits), values_(program.size()) {
    for (u32 position = 0; position < order.size(); ++position) {
      for_each_input(program[order[position]], [&](u32 input) { values_[input].read_at.push_back(position); });
    }
  }

  void run() {
    for (const u32 id : order_) {
      if (is_candidate(id)) values_[id].expansion = find_expansion(id);
    }
    for (const u32 id : order_) {
      if (values_[id].expansion.empty()) take_expanded_inputs(id);
    }
    for (const u32 id : order_) {
      if (is_candidate(id) && values_[id].expansion.empty()) recompute_for_late_readers(id);
    }
  }

 private:
  struct ValueInfo {
    ShortList read_at;      ///< The positions of its readers, in ascending order.
    ShortList expansion;    ///< If it is an expanded value: the instructions that compute it, itself included.
    bool is_taken = false;  ///< Whether it is computed for a reader already.
  };

  /// The maps that compute a value from one other value of its size, and perhaps from some small ones.
  struct Chain {
    ShortList maps;
    u32 source = NONE;
    bool has_broadcasts = false;
  };

  bool is_candidate(u32 id) const {
    const Instruction &value = program_[id];
    return (value.kind == Kind::MAP || value.kind == Kind::GATHER) && !value.kept &&
           value.size >= limits_.rematerialized_size / FUSED_SIZE_DIVISOR;
  }

  /// Whether the instruction at a position could take the value from a register.
  bool can_fuse(u32 position, u32 id) const {
    const Instruction &reader = program_[order_[position]];
    return std::ranges::all_of(reader.operands, [&](const Operand &operand) {
      return !operand.is_value() || operand.id != id || reads_by_position(program_, reader, operand);
    });
  }

  bool can_all_fuse(std::span<const u32> positions, u32 id) const {
    return std::ranges::all_of(positions, [&](u32 position) { return can_fuse(position, id); });
  }

  static void add_new(ShortList &list, u32 id) {
    if (std::ranges::count(list, id) == 0) list.push_back(id);
  }

  /// Duplicates the instructions, and makes the readers use the duplicates.
  void duplicate(const ShortList &originals, const ShortList &readers) {
    std::unordered_map<u32, u32> copies;
    for (const u32 id : originals) {
      copies[id] = static_cast<u32>(program_.size());
      program_.push_back(Instruction(program_[id]));
    }
    const auto to_copy = [&](u32 &input) { input = copies.contains(input) ? copies.at(input) : input; };
    for (const auto &[original, copy] : copies) for_each_input(program_[copy], to_copy);
    for (const u32 reader : readers) for_each_input(program_[reader], to_copy);
  }

  // Expanded values.

  ShortList find_expansion(u32 id) const {
    ShortList members{id};
    bool has_source = false;
    for (const Operand &operand : program_[id].operands) {
      if (!operand.is_value()) continue;
      const ShortList &earlier = values_[operand.id].expansion;
      if (earlier.empty() && program_[operand.id].size > program_[id].size / EXPANSION) return {};
      for (const u32 member : earlier) add_new(members, member);
      has_source = true;
    }
    return has_source && members.size() <= MAX_DUPLICATED && can_all_fuse(values_[id].read_at, id) ? members
                                                                                                   : ShortList();
  }

  /// Gives an instruction its own computation of each expanded value that it reads.
  void take_expanded_inputs(u32 id) {
    ShortList members;
    for_each_input(program_[id], [&](u32 input) {
      for (const u32 member : values_[input].expansion) add_new(members, member);
    });
    if (std::ranges::any_of(members, [&](u32 member) { return values_[member].is_taken; })) {
      duplicate(members, {id});
    } else {
      for (const u32 member : members) values_[member].is_taken = true;
    }
  }

  // Late readers.

  /// The chain that leads to a value from a source which is no larger, and which is in memory beyond a position.
  std::optional<Chain> chain_to(u32 id, u32 position) const {
    Chain chain{{id}};
    for (std::size_t i = 0; i < chain.maps.size(); ++i) {
      const Instruction &map = program_[chain.maps[i]];
      if (map.kind != Kind::MAP || chain.maps.size() > MAX_DUPLICATED) return std::nullopt;
      for (const Operand &operand : map.operands) {
        if (!operand.is_value()) continue;
        const Instruction &input = program_[operand.id];
        if (input.size <= map.size / NEGLIGIBLE) {
          chain.has_broadcasts = true;
          continue;
        }
        const bool is_duplicate = operand.id >= values_.size();
        if (is_duplicate || !operand.view.is_identity(input.size)) return std::nullopt;
        if (!input.kept && values_[operand.id].read_at.back() <= position) {
          add_new(chain.maps, operand.id);
          continue;
        }
        if (chain.source != NONE && chain.source != operand.id) return std::nullopt;
        chain.source = operand.id;
      }
    }
    const bool has_source = chain.source != NONE && values_[chain.source].expansion.empty() &&
                            bytes_of(program_[chain.source].type) <= bytes_of(program_[id].type);
    return has_source ? std::optional(chain) : std::nullopt;
  }

  /// A product cannot compute its operand, so the duplicate is a pass of its own. That pays only for a very large
  /// activation, such as the result of GELU. Beside a depthwise product, it would take as long as the product itself.
  bool repays_a_pass(u32 id, const Chain &chain, std::span<const u32> late) const {
    const Instruction &reader = program_[order_[late[0]]];
    return late.size() == 1 && reader.kind == Kind::PRODUCT && !reader.product.is_depthwise() &&
           !chain.has_broadcasts && is_narrow(program_[id].type) && program_[id].size >= limits_.rematerialized_size;
  }

  /// Serves the readers after the longest gap between two reads with a duplicate, so that the value dies before it.
  void recompute_for_late_readers(u32 id) {
    ShortList &read_at = values_[id].read_at;
    std::size_t early = 0;
    u32 gap = LONG_GAP;
    for (std::size_t i = 1; i < read_at.size(); ++i) {
      if (read_at[i] - read_at[i - 1] <= gap) continue;
      gap = read_at[i] - read_at[i - 1];
      early = i;
    }
    if (early == 0) return;
    const std::span<const u32> late = std::span<const u32>(read_at).subspan(early);
    const std::optional<Chain> chain = chain_to(id, late[0] - gap / 2);
    if (!chain || !(can_all_fuse(late, id) || repays_a_pass(id, *chain, late))) return;
    ShortList readers;
    for (const u32 position : late) readers.push_back(order_[position]);
    duplicate(chain->maps, readers);
    while (read_at.size() > early) read_at.pop_back();
  }

  Program &program_;
  std::span<const u32> order_;
  const Limits &limits_;
  std::vector<ValueInfo> values_;  ///< Duplicates have no entry.
};

}  // namespace

bool rematerialize(Program &program, std::span<const u32> order, const Limits &limits) {
  const auto is_large = [&](u32 id) { return program[id].size >= limits.rematerialized_size / FUSED_SIZE_DIVISOR; };
  if (std::ranges::none_of(order, is_large)) return false;
  const std::size_t before = program.size();
  Rematerializer(program, order, limits).run();
  return program.size() > before;
}

}  // namespace primitiv::plan
