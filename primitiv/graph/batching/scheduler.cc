#include "primitiv/graph/batching/scheduler.h"

#include <queue>

#include "primitiv/graph/batching/batch.h"
#include "primitiv/graph/forward.h"

namespace primitiv::detail {
namespace {

/// A value of more elements is not copied for each of its readers, if it is made of weights or has many uses.
constexpr u32 SMALL_VALUE = 1024, MANY_USES = 8;
/// An operation on more elements keeps a device busy by itself.
constexpr u32 LARGEST_SAMPLE = 1 << 16;
constexpr u32 MOST_BATCH_ELEMENTS = 1 << 24;
/// A chain of additions with this many terms becomes one reduction.
constexpr u32 LONG_SUM = 32;
/// What `shared_value` gives for a parameter, which operations with one Function have in common anyway.
constexpr u32 SAME_PARAMETER = NONE - 1;

/// An operation that is about to run, with the latest stack that it reads and its row there.
struct Member {
  u32 stack, row, id;
  auto operator<=>(const Member &) const = default;
};

/// In this order, members read the rows of a stack one after another, which needs no gather.
RecycledVector<Member> sorted_by_rows_read(const GraphState &state, std::span<const u32> ids) {
  RecycledVector<Member> members;
  members.reserve(ids.size());
  for (const u32 id : ids) {
    Member &member = members.emplace_back(Member{NONE, 0, id});
    for (const u32 index : state.arguments_of(state.operations[id])) {
      const Output &argument = state.outputs[index];
      const bool is_later = argument.stack != NONE && (member.stack == NONE || argument.stack > member.stack);
      if (is_later) member = {argument.stack, argument.row, id};
    }
  }
  if (!std::ranges::is_sorted(members)) std::ranges::sort(members);
  return members;
}

IndexList ids_of(std::span<const Member> members) {
  IndexList ids(members.size());
  std::ranges::transform(members, ids.begin(), &Member::id);
  return ids;
}

/// Whether members that all read one stack read each of its rows once.
bool read_whole_stack(const GraphState &state, std::span<const Member> members) {
  const u32 stack = members[0].stack;
  if (stack == NONE || members.size() == 1 || members.size() != state.stacks[stack].rows) return false;
  for (u32 row = 0; row < members.size(); ++row) {
    if (members[row].row != row) return false;
  }
  return true;
}

/// Members that read a whole stack get a batch of their own, which then fuses with the kernel that made the stack. The
/// first batch has all the others, and may be empty.
RecycledVector<IndexList> split_by_stack(const GraphState &state, std::span<const Member> members) {
  constexpr std::size_t MOST_BATCHES = 8;
  RecycledVector<IndexList> batches(1);
  for (std::span<const Member> rest = members; !rest.empty();) {
    const auto reads_another = [&](const Member &member) { return member.stack != rest[0].stack; };
    const std::span<const Member> readers(rest.begin(), std::ranges::find_if(rest, reads_another));
    IndexList &batch = read_whole_stack(state, readers) ? batches.emplace_back() : batches[0];
    if (batch.empty()) batch.reserve(readers.size());
    for (const Member &member : readers) batch.push_back(member.id);
    rest = rest.subspan(readers.size());
  }
  if (batches.size() > MOST_BATCHES) batches.assign(1, ids_of(members));
  return batches;
}

/// The most elements that one member adds to a result or an argument of its batch.
u32 largest_sample(const GraphState &state, const Operation &member, std::span<const bool> is_shared) {
  u32 largest = state.outputs[member.first_output].shape().size() * member.output_count();
  for (u32 i = 0; i < member.argument_count(); ++i) {
    if (!is_shared[i]) largest = std::max(largest, state.outputs[state.arguments_of(member)[i]].shape().size());
  }
  return largest;
}

}  // namespace

inline BatchScheduler::Item *BatchScheduler::waiting_producer_of(u32 index) {
  const u32 id = state_.outputs[index].operation;
  return has(id) ? &items_[state_.operations[id].scheduler_item] : nullptr;
}

/// If all members of a batch must have one value for this argument: an output that stands for that value. Otherwise
/// none.
inline u32 BatchScheduler::shared_value(const Operation &operation, u32 argument) {
  const u32 index = state_.arguments_of(operation)[argument];
  const Output &output = state_.outputs[index];
  if (output.is_parameter) return SAME_PARAMETER;
  const bool must_be_shared = operation.function->shares(argument);
  if (!must_be_shared && output.shape().size() <= SMALL_VALUE) return NONE;
  if (const Item *item = waiting_producer_of(index); item != nullptr && item->representative != NONE) {
    const u32 result = index - state_.operations[item->id].first_output;
    return state_.operations[item->representative].first_output + result;
  }
  return must_be_shared || output.uses >= MANY_USES || output.shape().size() > LARGEST_SAMPLE ? index : NONE;
}

/// Operations are in one group if they have one Function and the same shared values.
u32 BatchScheduler::group_of(const Operation &operation) {
  const auto add_group = [&](bool shares_only_parameters) {
    Group &group = groups_.emplace_back(Group{operation.function});
    for (u32 i = 0; i < operation.argument_count(); ++i) {
      const u32 value = shared_value(operation, i);
      group.is_shared.push_back(shares_only_parameters ? value == SAME_PARAMETER : value != NONE);
    }
    return static_cast<u32>(groups_.size() - 1);
  };
  // Most operations share nothing but parameters, and their Function remembers their group.
  u32 &usual = operation.function->scheduler_group;
  if (usual >= groups_.size() || groups_[usual].function != operation.function) usual = add_group(true);
  IndexList key;
  for (u32 i = 0; i < operation.argument_count(); ++i) {
    if (const u32 value = shared_value(operation, i); value < SAME_PARAMETER) key.insert(key.end(), {usual, i, value});
  }
  if (key.empty()) return usual;
  const auto known = group_by_shared_values_.find(key);
  return known != group_by_shared_values_.end() ? known->second : group_by_shared_values_[key] = add_group(false);
}

void BatchScheduler::add(u32 id) {
  Operation &operation = state_.operations[id];
  operation.scheduler_item = static_cast<u32>(items_.size());
  Item &item = items_.emplace_back();
  item.id = id;
  item.first_producer = static_cast<u32>(producers_.size());
  for (const u32 index : state_.arguments_of(operation)) {
    const u32 producer = state_.outputs[index].operation;
    if (has(producer)) producers_.push_back(state_.operations[producer].scheduler_item);
  }
  item.producer_count = static_cast<u32>(producers_.size()) - item.first_producer;
  if (!operation.may_join_batch) return;

  const autodiff::Traits &traits = operation.function->traits;
  const u32 group = group_of(operation), size = state_.outputs[operation.first_output].shape().size();
  // A large value that is made of shared values alone, such as a transposed weight, counts as a weight itself.
  bool is_weight = size > SMALL_VALUE && !traits.draws_once && !traits.has_id;
  for (u32 i = 0; is_weight && i < operation.argument_count(); ++i) is_weight = shared_value(operation, i) != NONE;
  if (is_weight) {
    u32 &representative = groups_[group].representative;
    if (representative == NONE) representative = id;
    item.representative = representative;
    if (representative != id) operation.has_equivalents = state_.operations[representative].has_equivalents = true;
  } else if (size <= LARGEST_SAMPLE) {
    item.group = group;
    if (traits.batching == autodiff::Batching::ADDITION) count_terms(item);
  }
}

void BatchScheduler::count_terms(Item &item) {
  const Operation &operation = state_.operations[item.id];
  const Placement *placement = state_.outputs[operation.first_output].placement;
  u32 terms = 0;
  for (const u32 index : state_.arguments_of(operation)) {
    const Output &term = state_.outputs[index];
    if (term.placement != placement || term.typing.type != Type::F32) return;
    Item *inner = term.uses == 1 ? waiting_producer_of(index) : nullptr;
    const bool is_partial_sum = inner != nullptr && inner->terms > 0;
    if (is_partial_sum) inner->is_partial_sum = true;
    terms += is_partial_sum ? inner->terms : 1;
  }
  if (std::uint64_t{terms} * placement->shape.size() <= MOST_BATCH_ELEMENTS) item.terms = terms;
}

/// Also counts each item's readers, and finds the additions that long sums replace.
void BatchScheduler::measure_heights() {
  for (auto later_first = items_.rbegin(); later_first != items_.rend(); ++later_first) {
    Item &item = *later_first;
    const bool is_in_long_sum = item.is_skipped || item.terms >= LONG_SUM;
    if (is_in_long_sum) item.group = NONE;
    if (item.group != NONE) {
      groups_[item.group].total_height += item.height;
      ++groups_[item.group].count;
    }
    for (const u32 read : producers_of(item)) {
      Item &producer = items_[read];
      producer.height = std::max(producer.height, item.height + 1);
      producer.is_skipped = is_in_long_sum && producer.is_partial_sum;
      ++producer.unscheduled_readers;
    }
  }
}

void BatchScheduler::schedule() {
  // The least comes first: whether a group has a weight, its mean height, and its number.
  using Priority = std::tuple<bool, double, u32>;
  std::priority_queue<Priority, std::vector<Priority>, std::greater<>> ready_groups;
  IndexList ready_alone;
  const auto make_ready = [&](u32 item) {
    const u32 number = items_[item].group;
    if (number == NONE) return ready_alone.push_back(item);
    Group &group = groups_[number];
    if (group.ready.empty()) {
      ready_groups.emplace(group.has_weight(), static_cast<double>(group.total_height) / group.count, number);
    }
    group.ready.push_back(item);
  };
  const auto release_producers = [&](u32 item) {
    for (const u32 producer : producers_of(items_[item])) {
      if (--items_[producer].unscheduled_readers == 0) make_ready(producer);
    }
  };
  const auto add_stage = [&](std::span<const u32> items) {
    stage_starts_.push_back(static_cast<u32>(stages_.size()));
    stages_.insert(stages_.end(), items.begin(), items.end());
  };

  for (u32 item = 0; item < items_.size(); ++item) {
    if (items_[item].unscheduled_readers == 0) make_ready(item);
  }
  while (!ready_alone.empty() || !ready_groups.empty()) {
    if (!ready_alone.empty()) {
      const u32 item = ready_alone.back();
      ready_alone.pop_back();
      if (!items_[item].is_skipped) add_stage({&item, 1});
      release_producers(item);
      continue;
    }
    IndexList &ready = groups_[std::get<u32>(ready_groups.top())].ready;
    ready_groups.pop();
    add_stage(ready);
    ready.clear();
    std::for_each(stages_.begin() + stage_starts_.back(), stages_.end(), release_producers);
  }
}

void BatchScheduler::run() {
  measure_heights();
  schedule();
  // Where batching would save less than a quarter of the calls, the script's own order keeps fewer values alive.
  if (4 * stage_starts_.size() > 3 * items_.size()) {
    for (const Item &item : items_) run_operation(state_, item.id);
  } else {
    for (std::size_t stage = stage_starts_.size(), end = stages_.size(); stage-- > 0; end = stage_starts_[stage]) {
      const std::span<const u32> items = std::span(stages_).first(end).subspan(stage_starts_[stage]);
      const Item &first = items_[items[0]];
      if (first.terms >= LONG_SUM) {
        run_long_sum(first.id);
      } else if (items.size() == 1) {
        run_batch(state_, {&first.id, 1}, {});
      } else {
        run_group(items);
      }
    }
  }
  items_.clear();
  producers_.clear();
  groups_.clear();
  group_by_shared_values_.clear();
  stages_.clear();
  stage_starts_.clear();
}

/// Returns the items' operations. They lie far apart, so each loop prefetches what the next one follows.
IndexList BatchScheduler::prefetch_operations(std::span<const u32> items) const {
  IndexList ids(items.size());
  std::ranges::transform(items, ids.begin(), [&](u32 item) { return items_[item].id; });
  for (const u32 id : ids) prefetch(&state_.operations[id]);
  for (const u32 id : ids) {
    const Operation &operation = state_.operations[id];
    prefetch(state_.arguments_of(operation).data());
    for (const u32 index : operation.outputs()) prefetch(&state_.outputs[index]);
  }
  for (const u32 id : ids) {
    for (const u32 index : state_.arguments_of(state_.operations[id])) prefetch(&state_.outputs[index]);
  }
  return ids;
}

/// Runs the members of one group that are ready together, as one batch or as a few.
void BatchScheduler::run_group(std::span<const u32> items) {
  const Group &group = groups_[items_[items[0]].group];
  const RecycledVector<Member> members = sorted_by_rows_read(state_, prefetch_operations(items));
  // Reading a weight only once is worth the copy that joins several stacks.
  const RecycledVector<IndexList> batches =
      group.has_weight() ? RecycledVector<IndexList>(1, ids_of(members)) : split_by_stack(state_, members);

  // A few operations on values that lie in no stack, such as the gates of a single cell, fuse better one by one.
  constexpr std::size_t LEAST_TO_STACK = 6;
  const bool run_alone = members.size() < LEAST_TO_STACK && members[0].stack == NONE && !group.has_weight();
  const u32 sample_size = largest_sample(state_, state_.operations[members[0].id], group.is_shared);
  const std::size_t most_members = run_alone ? 1 : std::max(MOST_BATCH_ELEMENTS / sample_size, 1U);
  for (const IndexList &batch : batches) {
    for (std::size_t first = 0; first < batch.size(); first += most_members) {
      run_batch(state_, std::span(batch).subspan(first, std::min(most_members, batch.size() - first)), group.is_shared);
    }
  }
}

void BatchScheduler::run_long_sum(u32 id) {
  IndexList terms, skipped, open{state_.operations[id].first_output};
  while (!open.empty()) {
    const u32 index = open.back();
    open.pop_back();
    const Item *item = waiting_producer_of(index);
    if (item == nullptr || (item->id != id && !item->is_skipped)) {
      terms.push_back(index);
      continue;
    }
    if (item->id != id) skipped.push_back(item->id);
    std::ranges::reverse_copy(state_.arguments_of(state_.operations[item->id]), std::back_inserter(open));
  }
  run_sum(state_, id, terms, skipped);
}

}  // namespace primitiv::detail
