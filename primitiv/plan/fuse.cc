// Vertical fusion: decides which instructions share a kernel.
//
// A reader can be fused with its input if it reads the input position by position, or if it reads the reduction of its
// own row. Any other read needs the input in memory, so the reader's level is one higher than the input's. Only
// instructions of one level are fused, which keeps the graph of kernels free of cycles. A cycle could still arise when
// a limit keeps a reader out of its input's group, so `may_follow` checks for that.
#include <numeric>

#include "primitiv/plan/passes.h"
#include "primitiv/plan/philox.h"

namespace primitiv::plan {
namespace {

constexpr u32 MAX_REDUCTIONS = 9;  // The taps of a 3 x 3 depthwise kernel's gradient.
constexpr u32 MAX_EPILOGUE_TERMS = 40;
constexpr u32 MAX_EPILOGUE_ARGUMENTS = 120;
constexpr u32 CYCLE_SEARCH_STEPS = 64;

/// How an instruction reads one of its inputs.
enum class Read {
  MEMORY,    ///< In some way that needs the whole input to be stored first.
  POSITION,  ///< Each position reads the same position of the input.
  ROW,       ///< Each position reads the reduction of its own row.
};

struct Reader {
  u32 id;
  Read read;
};

/// What is known of one value.
struct ValueInfo {
  detail::SmallVector<Reader, 2> readers;
  u32 level = 0;
  u32 reduction = NONE;   ///< If the value has one number for each row of a REDUCE: that instruction.
  u32 outside_reads = 0;  ///< How many reads come from instructions outside its group so far.
  bool feeds_reduction = false;
};

struct Group {
  u32 size = 0;
  std::optional<Rows> rows;
  bool has_product = false;
  u32 terms = 1, accesses = 1, reductions = 0;
  u32 arguments = 0;  ///< An estimate of its scalar kernel arguments.
  ShortList after;    ///< Groups of this level whose results it loads.
};

u32 arguments_of(const View &view) { return view.is_contiguous() ? 1 : 4 * view.rank; }

class Fusion {
 public:
  Fusion(const Lowered &lowered, const Limits &limits)
      : program_(lowered.program),
        alias_targets_(lowered.alias_targets),
        limits_(limits),
        count_(static_cast<u32>(program_.size())),
        scatter_of_(fuse_scatters(lowered, limits)),
        values_(count_),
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
      if (!program_[id].is_given()) members[scatter_of_[id] != NONE ? scatter_of_[id] : leader(id)].push_back(id);
    }
    std::erase_if(members, [](const ShortList &group) { return group.empty(); });
    return members;
  }

 private:
  /// What a scatter's loop computes takes no part in the other fusions.
  bool is_elementwise(u32 id) const { return plan::is_elementwise(program_[id]) && scatter_of_[id] == NONE; }

  Read read_of(u32 id, const Operand &operand) const {
    const Instruction &reader = program_[id], &input = program_[operand.id];
    const bool reduces = reader.kind == Kind::REDUCE;
    if (!(is_elementwise(id) || reduces) || (reader.kind == Kind::GATHER && &operand == &reader.operands[0]) ||
        !(is_elementwise(operand.id) || input.kind == Kind::REDUCE || input.kind == Kind::PRODUCT)) {
      return Read::MEMORY;
    }
    const u32 reduction = values_[operand.id].reduction;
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
    return reader.read != Read::MEMORY && values_[reader.id].level == values_[input].level;
  }

  bool has_one_reader(u32 id) const {
    const auto &readers = values_[id].readers;
    return !program_[id].kept && readers.front().id == readers.back().id;
  }

  void assign_levels() {
    for (u32 id = 0; id < count_; ++id) {
      ValueInfo &value = values_[id];
      for_each_read(id, [&](u32 input, Read read) {
        const bool shares_scatter = scatter_of_[id] != NONE && scatter_of_[id] == scatter_of_[input];
        const bool waits = read == Read::MEMORY && !program_[input].is_given() && program_[id].kind != Kind::ASSEMBLE &&
                           !shares_scatter;
        value.level = std::max(value.level, values_[input].level + waits);
        values_[input].readers.push_back({id, read});
        ++values_[input].outside_reads;
      });
      if (program_[id].kind == Kind::REDUCE) value.reduction = id;
      for_each_read(id, [&](u32 input, Read read) {
        if (value.reduction == NONE && read == Read::POSITION && values_[input].level == value.level) {
          value.reduction = values_[input].reduction;
        }
      });
    }
  }

  /// What `find_unmovable` works out for each value.
  struct Mobility {
    bool is_unmovable = false;    ///< It must be computed at its own level.
    bool is_in_epilogue = false;  ///< It is a product, or a map that would be fused into a product's epilogue.
    bool is_cheap_to_hold =
        false;                  ///< It is narrow and in memory anyway, or follows from such a value by movable maps.
    bool pins_readers = false;  ///< It lives only in registers, so moving one of its readers would force a store.
  };

  /// Whether a value is written to memory even if all its readers stay at their levels.
  bool is_stored_anyway(u32 id, bool is_in_epilogue) const {
    const auto needs_memory = [&](const Reader &reader) {
      // A reduction cannot join an epilogue, so it loads its input.
      return !is_fusable(id, reader) || (is_in_epilogue && !is_elementwise(reader.id));
    };
    return program_[id].kept || std::ranges::any_of(values_[id].readers, needs_memory);
  }

  /// Finds the values that `sink_maps` must leave at their level. Those are all that are not elementwise, and every map
  /// that takes an input from registers which would have to be stored if the map moved.
  std::vector<Mobility> find_unmovable() const {
    std::vector<Mobility> mobility(count_);
    for (u32 id = 0; id < count_; ++id) {
      Mobility &own = mobility[id];
      own.is_unmovable = !is_elementwise(id);
      own.is_in_epilogue = program_[id].kind == Kind::PRODUCT;
      bool has_cheap_input = false;
      for_each_read(id, [&](u32 input, Read read) {
        if (read != Read::POSITION || !is_fusable(input, {id, read})) return;
        has_cheap_input |= mobility[input].is_cheap_to_hold;
        own.is_unmovable |= mobility[input].pins_readers;
        own.is_in_epilogue |= mobility[input].is_in_epilogue && is_elementwise(id);
      });

      // Holding a narrow value takes less memory than holding the float32 results of its readers. So if a narrow value
      // is stored anyway or has several readers, those readers may move, and so may the maps that follow them.
      const bool is_stored = is_stored_anyway(id, own.is_in_epilogue);
      if (is_narrow(program_[id].type)) {
        own.is_cheap_to_hold = is_stored || !has_one_reader(id);
      } else {
        own.is_cheap_to_hold = has_cheap_input && !own.is_unmovable;
      }

      // A movable value with a single reader does not pin that reader, since the two can move together.
      own.pins_readers = !is_stored && !own.is_cheap_to_hold && (own.is_unmovable || !has_one_reader(id));
    }
    return mobility;
  }

  /// The highest level to which a movable value can sink. That is the level of its first readers, if it can be fused
  /// with all of them. Otherwise a large narrow value is computed one level before them, and any other value stays
  /// where it is.
  u32 latest_level(u32 id) const {
    const ValueInfo &value = values_[id];
    u32 first = NONE;
    for (const Reader &reader : value.readers) first = std::min(first, values_[reader.id].level);
    const auto needs_it_earlier = [&](const Reader &r) {
      return values_[r.id].level == first && r.read != Read::POSITION;
    };
    if (std::ranges::none_of(value.readers, needs_it_earlier)) return first;
    const bool is_large = is_narrow(program_[id].type) && program_[id].size >= limits_.rematerialized_size;
    return is_large && first > value.level ? first - 1 : value.level;
  }

  /// Moves each elementwise instruction down to the level of its first reader, unless that would force another value
  /// out of registers. So a dropout mask is drawn in the kernel that uses it, and the forward pass does not store what
  /// a backward function recomputes.
  void sink_maps() {
    const std::vector<Mobility> mobility = find_unmovable();
    for (u32 id = count_; id-- > 0;) {
      ValueInfo &value = values_[id];
      if (!mobility[id].is_unmovable && !value.readers.empty()) value.level = latest_level(id);
      value.feeds_reduction = program_[id].kind == Kind::REDUCE;
      for (const Reader &reader : value.readers) {
        value.feeds_reduction |= is_fusable(id, reader) && values_[reader.id].feeds_reduction;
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
    group.arguments = DRAW_ARGUMENTS * (instruction.kind == Kind::RANDOM || instruction.kind == Kind::GATHER);
    group.arguments += alias_targets_[id].value == NONE ? 1 : arguments_of(alias_targets_[id].view);
    for (const Operand &operand : instruction.operands) {
      group.accesses += operand.is_value();
      group.arguments += operand.source == Operand::Source::CONSTANT ? 1 : arguments_of(operand.view);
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

  /// Starts a group with one instruction, and absorbs the groups of its inputs where it can.
  void join(u32 id) {
    groups_[id] = alone(id);
    if (!is_elementwise(id) && program_[id].kind != Kind::REDUCE) return;
    ShortList sources;
    for_each_read(id, [&](u32 input, Read read) {
      if (is_fusable(input, {id, read}) && std::ranges::count(sources, leader(input)) == 0) {
        sources.push_back(leader(input));
      }
    });
    // Groups with rows are absorbed first, since they decide the shape of the loop.
    const auto has_rows = [&](u32 group) { return groups_[group].rows.has_value(); };
    if (!std::ranges::is_partitioned(sources, has_rows))
      std::stable_partition(sources.begin(), sources.end(), has_rows);
    // If another source depends on a source, absorbing the latter would close a cycle.
    detail::SmallVector<bool, 8> precedes_another;
    for (const u32 source : sources) {
      precedes_another.push_back(
          std::ranges::any_of(sources, [&](u32 other) { return other != source && may_follow(other, source); }));
    }
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (precedes_another[i] || !absorb(id, sources[i])) groups_[id].after.push_back(sources[i]);
    }
  }

  /// The group that would result from merging two, or nothing if their loops have incompatible shapes.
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
    both.arguments += inner.arguments;
    both.reductions += inner.reductions;
    for (const u32 group : inner.after) {
      if (std::ranges::count(both.after, group) == 0) both.after.push_back(group);
    }
    return both;
  }

  /// Merges `follower` into `head`, which becomes `both`. Returns false, and changes nothing, if that exceeds a limit.
  bool unite(u32 head, u32 follower, Group both) {
    if (both.terms > limits_.terms || both.accesses > limits_.accesses || both.reductions > MAX_REDUCTIONS ||
        (both.has_product && (both.terms > MAX_EPILOGUE_TERMS || both.arguments > MAX_EPILOGUE_ARGUMENTS))) {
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
      if (read == Read::ROW) legal &= groups_[source].rows == program_[values_[input].reduction].rows;
      // An instruction that feeds a reduction should join the reduction's kernel rather than a product's epilogue.
      // Otherwise the epilogue would have to store each of the reduction's operands.
      if (groups_[source].has_product && values_[id].feeds_reduction) legal &= has_one_reader(input);
      inputs.push_back(input);
      const bool stays_inside =
          values_[input].outside_reads == std::ranges::count(inputs, input) && !program_[input].kept;
      // Fusion saves the load of this input. If no reader is left outside the group, it saves the store too.
      both->accesses -= 1 + stays_inside;
      both->arguments -= 1 + stays_inside;
    });
    if (!legal || !unite(id, source, std::move(*both))) return false;
    for (const u32 input : inputs) --values_[input].outside_reads;
    return true;
  }

  /// Sibling fusion: independent reductions that read the same value share one kernel, as the two sums in a
  /// normalisation's gradient do.
  void join_siblings(u32 id) {
    u32 earlier = NONE;
    for (const Reader &reader : values_[id].readers) {
      const u32 group = leader(reader.id);
      if (!groups_[group].rows || groups_[group].size != program_[id].size || group == leader(id)) continue;
      const bool are_independent = earlier != NONE && earlier != group &&
                                   values_[earlier].level == values_[group].level && !may_follow(group, earlier) &&
                                   !may_follow(earlier, group);
      if (std::optional<Group> both = are_independent ? combined(group, earlier) : std::nullopt) {
        unite(group, earlier, std::move(*both));
      }
      earlier = group;
    }
  }

  const Program &program_;
  const std::vector<AliasTarget> &alias_targets_;
  const Limits &limits_;
  const u32 count_;
  const std::vector<u32> scatter_of_;
  std::vector<ValueInfo> values_;
  std::vector<Group> groups_;  ///< Only the entry of a group's leader is valid.
  std::vector<u32> leader_;    ///< A union-find forest over the instructions.
};

}  // namespace

Groups fuse(const Lowered &lowered, const Limits &limits) { return Fusion(lowered, limits).run(); }

}  // namespace primitiv::plan
