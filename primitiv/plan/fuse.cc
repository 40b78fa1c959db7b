// Decides which instructions share a kernel.
//
// A reader can be fused with its input if it reads it position by position, or reads its own row's result. Every other
// read needs the input in memory first, and raises the reader's level. Fusing only within a level keeps the kernels
// free of cycles, but for the few readers that a limit turns away, and those are checked for.
#include <numeric>

#include "primitiv/plan/passes.h"
#include "primitiv/plan/philox.h"

namespace primitiv::plan {
namespace {

constexpr u32 MOST_REDUCTIONS = 9;  // The taps of a 3 x 3 depthwise kernel's gradient.
constexpr u32 MOST_EPILOGUE_TERMS = 40;
constexpr u32 MOST_EPILOGUE_WORDS = 120;
constexpr u32 CYCLE_SEARCH_STEPS = 64;

enum class Read { MEMORY, POSITION, ROW };

struct Reader {
  u32 id;
  Read read;
};

/// What is known of one value.
struct Facts {
  detail::SmallVector<Reader, 2> readers;
  u32 level = 0;
  u32 reduction = NONE;   ///< The REDUCE whose rows this has one number for.
  u32 outside_reads = 0;  ///< By instructions that are not in its group so far.
  bool feeds_reduction = false;
};

struct Group {
  u32 size = 0;
  std::optional<Rows> rows;
  bool has_product = false;
  u32 terms = 1, accesses = 1, words = 0, reductions = 0;
  ShortList after;  ///< Groups of this level whose results it loads.
};

u32 words_of(const View &view) { return view.is_contiguous() ? 1 : 4 * view.rank; }

class Fusion {
 public:
  Fusion(const Lowered &lowered, const Limits &limits)
      : program_(lowered.program),
        homes_(lowered.homes),
        limits_(limits),
        count_(static_cast<u32>(program_.size())),
        facts_(count_),
        groups_(count_),
        leader_(count_) {
    std::iota(leader_.begin(), leader_.end(), 0);
  }

  Groups run() {
    assign_levels();
    sink_maps();
    for (u32 id = 0; id < count_; ++id) join(id);
    for (u32 id = 0; id < count_; ++id) join_siblings(id);
    Groups members(count_);
    for (u32 id = 0; id < count_; ++id) {
      if (!program_[id].is_given()) members[leader(id)].push_back(id);
    }
    std::erase_if(members, [](const ShortList &group) { return group.empty(); });
    return members;
  }

 private:
  bool is_elementwise(u32 id) const {
    const Kind kind = program_[id].kind;
    return kind == Kind::MAP || kind == Kind::RANDOM || kind == Kind::GATHER;
  }

  Read read_of(u32 id, const Operand &operand) const {
    const Instruction &reader = program_[id], &input = program_[operand.id];
    const bool reduces = reader.kind == Kind::REDUCE;
    if (!(is_elementwise(id) || reduces) || (reader.kind == Kind::GATHER && &operand == &reader.operands[0]) ||
        !(is_elementwise(operand.id) || input.kind == Kind::REDUCE || input.kind == Kind::PRODUCT)) {
      return Read::MEMORY;
    }
    const u32 reduction = facts_[operand.id].reduction;
    if (reduction == NONE) return operand.view.is_identity(input.size) ? Read::POSITION : Read::MEMORY;
    const Rows &rows = program_[reduction].rows;
    if (reduces || rows.parts > 1) return Read::MEMORY;
    if (operand.view.is_identity(input.size)) return Read::POSITION;
    return operand.view == row_broadcast(rows) ? Read::ROW : Read::MEMORY;
  }

  /// Calls `visit(input, read)` for each value that an instruction reads.
  template <typename Visit>
  void for_each_read(u32 id, Visit visit) const {
    for (const Operand &operand : program_[id].operands) {
      if (operand.is_value()) visit(operand.id, read_of(id, operand));
    }
  }

  bool is_fusable(u32 input, const Reader &reader) const {
    return reader.read != Read::MEMORY && facts_[reader.id].level == facts_[input].level;
  }

  bool has_one_reader(u32 id) const {
    const auto &readers = facts_[id].readers;
    return !program_[id].kept && readers.front().id == readers.back().id;
  }

  void assign_levels() {
    for (u32 id = 0; id < count_; ++id) {
      Facts &facts = facts_[id];
      for_each_read(id, [&](u32 input, Read read) {
        const bool waits = read == Read::MEMORY && !program_[input].is_given() && program_[id].kind != Kind::ASSEMBLE;
        facts.level = std::max(facts.level, facts_[input].level + waits);
        facts_[input].readers.push_back({id, read});
        ++facts_[input].outside_reads;
      });
      if (program_[id].kind == Kind::REDUCE) facts.reduction = id;
      for_each_read(id, [&](u32 input, Read read) {
        if (facts.reduction == NONE && read == Read::POSITION && facts_[input].level == facts.level) {
          facts.reduction = facts_[input].reduction;
        }
      });
    }
  }

  /// The values that must be computed at their own level: all that are not elementwise, and the maps that they feed in
  /// registers. To move such a map would make its input be stored.
  std::vector<bool> find_unmovable() const {
    std::vector<bool> unmovable(count_), holds_readers_back(count_), in_epilogue(count_);
    // A narrow value that is stored anyway, or that several read, takes less memory than anything that its readers
    // would make of it early. So neither it nor the maps that follow from it hold their readers back.
    std::vector<bool> is_cheap_to_hold(count_);
    for (u32 id = 0; id < count_; ++id) {
      unmovable[id] = !is_elementwise(id);
      in_epilogue[id] = program_[id].kind == Kind::PRODUCT;
      bool follows_cheap_value = false;
      for_each_read(id, [&](u32 input, Read read) {
        if (read != Read::POSITION || !is_fusable(input, {id, read})) return;
        follows_cheap_value = follows_cheap_value || is_cheap_to_hold[input];
        unmovable[id] = unmovable[id] || holds_readers_back[input];
        in_epilogue[id] = in_epilogue[id] || (in_epilogue[input] && is_elementwise(id));
      });
      const auto needs_memory = [&](const Reader &reader) {
        return !is_fusable(id, reader) || (in_epilogue[id] && !is_elementwise(reader.id));
      };
      const bool is_stored = program_[id].kept || std::ranges::any_of(facts_[id].readers, needs_memory);
      if (is_narrow(program_[id].type)) {
        is_cheap_to_hold[id] = is_stored || !has_one_reader(id);
      } else {
        is_cheap_to_hold[id] = follows_cheap_value && !unmovable[id];
      }
      holds_readers_back[id] = !is_stored && !is_cheap_to_hold[id] && (unmovable[id] || !has_one_reader(id));
    }
    return unmovable;
  }

  /// That of its first readers, if it can join them. A large narrow value that cannot is made just before them.
  u32 latest_level(u32 id) const {
    const Facts &facts = facts_[id];
    u32 first = NONE;
    for (const Reader &reader : facts.readers) first = std::min(first, facts_[reader.id].level);
    const auto needs_it_earlier = [&](const Reader &r) {
      return facts_[r.id].level == first && r.read != Read::POSITION;
    };
    if (std::ranges::none_of(facts.readers, needs_it_earlier)) return first;
    const bool is_large = is_narrow(program_[id].type) && program_[id].size >= limits_.repeated_size;
    return is_large && first > facts.level ? first - 1 : facts.level;
  }

  /// Moves elementwise work down to its first reader, unless that would force a value out of registers. So a dropout
  /// mask is drawn where it is used, and what a backward function recomputes is not stored by the forward pass.
  void sink_maps() {
    const std::vector<bool> unmovable = find_unmovable();
    for (u32 id = count_; id-- > 0;) {
      Facts &facts = facts_[id];
      if (!unmovable[id] && !facts.readers.empty()) facts.level = latest_level(id);
      facts.feeds_reduction = program_[id].kind == Kind::REDUCE;
      for (const Reader &reader : facts.readers) {
        facts.feeds_reduction |= is_fusable(id, reader) && facts_[reader.id].feeds_reduction;
      }
    }
  }

  u32 leader(u32 id) {
    while (leader_[id] != id) id = leader_[id] = leader_[leader_[id]];
    return id;
  }

  Group alone(u32 id) const {
    const Instruction &instruction = program_[id];
    Group group;
    group.size = instruction.size;
    group.has_product = instruction.kind == Kind::PRODUCT;
    group.words = DRAW_WORDS * (instruction.kind == Kind::RANDOM || instruction.kind == Kind::GATHER);
    group.words += homes_[id].value == NONE ? 1 : words_of(homes_[id].view);
    for (const Operand &operand : instruction.operands) {
      group.accesses += operand.is_value();
      group.words += operand.source == Operand::Source::CONSTANT ? 1 : words_of(operand.view);
    }
    if (instruction.kind == Kind::REDUCE) {
      group.size = instruction.operands[0].view.size();
      group.rows = instruction.rows;
      group.reductions = 1;
    }
    return group;
  }

  /// Whether group `later` may need the results of group `earlier`. Says yes if the search gets long.
  bool may_follow(u32 later, u32 earlier) {
    ShortList open = groups_[later].after;
    for (u32 step = 0; !open.empty(); ++step) {
      const u32 group = leader(open.back());
      open.pop_back();
      if (group == earlier || step == CYCLE_SEARCH_STEPS) return true;
      open.append(groups_[group].after);
    }
    return false;
  }

  /// Starts a group with one instruction, and takes in the groups of its inputs where it can.
  void join(u32 id) {
    groups_[id] = alone(id);
    if (!is_elementwise(id) && program_[id].kind != Kind::REDUCE) return;
    ShortList sources;
    for_each_read(id, [&](u32 input, Read read) {
      if (is_fusable(input, {id, read}) && std::ranges::count(sources, leader(input)) == 0) {
        sources.push_back(leader(input));
      }
    });
    // Row kernels are taken in first, since they decide the shape of the loop.
    const auto has_rows = [&](u32 group) { return groups_[group].rows.has_value(); };
    if (!std::ranges::is_partitioned(sources, has_rows))
      std::stable_partition(sources.begin(), sources.end(), has_rows);
    // To take in a group that another source needs would close a cycle.
    detail::SmallVector<bool, 8> precedes_another;
    for (const u32 source : sources) {
      precedes_another.push_back(
          std::ranges::any_of(sources, [&](u32 other) { return other != source && may_follow(other, source); }));
    }
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (precedes_another[i] || !absorb(id, sources[i])) groups_[id].after.push_back(sources[i]);
    }
  }

  /// The two groups as one, if their loops go together.
  std::optional<Group> combined(u32 first, u32 second) const {
    const Group &own = groups_[first], &other = groups_[second];
    const Group &outer = other.rows ? other : own, &inner = other.rows ? own : other;
    const bool fits = inner.rows ? inner.rows == outer.rows
                                 : inner.size == outer.size || (outer.rows && inner.size == outer.rows->count());
    if (!fits || (own.has_product && other.has_product) || (inner.has_product && outer.rows)) return std::nullopt;
    Group both = outer;
    both.has_product |= inner.has_product;
    both.terms += inner.terms;
    both.accesses += inner.accesses;
    both.words += inner.words;
    both.reductions += inner.reductions;
    for (const u32 group : inner.after) {
      if (std::ranges::count(both.after, group) == 0) both.after.push_back(group);
    }
    return both;
  }

  /// Makes `both` the group of `head` and of `follower`, unless it passes a limit.
  bool unite(u32 head, u32 follower, Group both) {
    if (both.terms > limits_.terms || both.accesses > limits_.accesses || both.reductions > MOST_REDUCTIONS ||
        (both.has_product && (both.terms > MOST_EPILOGUE_TERMS || both.words > MOST_EPILOGUE_WORDS))) {
      return false;
    }
    groups_[head] = std::move(both);
    leader_[follower] = head;
    return true;
  }

  /// Merges a group of inputs into the group that instruction `id` leads, if the two make one legal kernel.
  bool absorb(u32 id, u32 source) {
    std::optional<Group> both = combined(id, source);
    if (!both) return false;
    bool legal = true;
    ShortList inputs;
    for_each_read(id, [&](u32 input, Read read) {
      if (leader(input) != source) return;
      if (read == Read::ROW) legal &= groups_[source].rows == program_[facts_[input].reduction].rows;
      // Work on the way to a reduction belongs to the row kernel, or the epilogue would store every operand of it.
      if (groups_[source].has_product && facts_[id].feeds_reduction) legal &= has_one_reader(input);
      inputs.push_back(input);
      const bool stays_inside =
          facts_[input].outside_reads == std::ranges::count(inputs, input) && !program_[input].kept;
      // The load goes, and with the last one the store.
      both->accesses -= 1 + stays_inside;
      both->words -= 1 + stays_inside;
    });
    if (!legal || !unite(id, source, std::move(*both))) return false;
    for (const u32 input : inputs) --facts_[input].outside_reads;
    return true;
  }

  /// Independent row kernels that sweep the same value sweep it together, as the two sums of a normalisation's
  /// gradient do.
  void join_siblings(u32 id) {
    u32 earlier = NONE;
    for (const Reader &reader : facts_[id].readers) {
      const u32 group = leader(reader.id);
      if (!groups_[group].rows || groups_[group].size != program_[id].size || group == leader(id)) continue;
      const bool are_independent = earlier != NONE && earlier != group &&
                                   facts_[earlier].level == facts_[group].level && !may_follow(group, earlier) &&
                                   !may_follow(earlier, group);
      if (std::optional<Group> both = are_independent ? combined(group, earlier) : std::nullopt) {
        unite(group, earlier, std::move(*both));
      }
      earlier = group;
    }
  }

  const Program &program_;
  const std::vector<Home> &homes_;
  const Limits &limits_;
  const u32 count_;
  std::vector<Facts> facts_;
  std::vector<Group> groups_;  ///< Valid for leaders.
  std::vector<u32> leader_;
};

}  // namespace

Groups fuse(const Lowered &lowered, const Limits &limits) { return Fusion(lowered, limits).run(); }

}  // namespace primitiv::plan
