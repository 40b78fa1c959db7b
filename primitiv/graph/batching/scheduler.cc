#include "primitiv/graph/batching/scheduler.h"

#include <queue>

#include "primitiv/graph/batching/batch.h"
#include "primitiv/graph/batching/joint_functions.h"
#include "primitiv/graph/forward.h"

namespace primitiv::detail {
namespace {

/// A value of more elements is not copied for each of its readers, if it is made of weights or has many uses.
constexpr u32 SMALL_VALUE = 1024, MANY_USES = 8;
/// An operation on more elements keeps a device busy by itself.
constexpr u32 LARGEST_SAMPLE = 1 << 16;
constexpr u32 MOST_BATCH_ELEMENTS = 1 << 24;
/// A sum of this many terms becomes one reduction.
constexpr u32 LONG_SUM = 32;
/// Several sums of fewer terms than this are best left to elementwise additions, if they have one length.
constexpr u32 SHORT_SUM = 8, SEVERAL_CHAINS = 4;
/// Sums that share a batch add one term after another. A longer one is more exact as a reduction of its own.
constexpr u32 LONGEST_JOINT_SUM = 1024;
/// Padding gives so many sizes between two powers of 2, and is not worth it below a number of samples.
constexpr u32 SIZES_PER_DOUBLING = 8, LEAST_TO_PAD = 64;
/// The kind of a joint group of sums. That of scalings is their scalar operation.
constexpr u32 SUMS = NONE;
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
  if (stack == NONE || members.size() == 1 || members.size() != state.batches[state.stacks[stack].batch].members.size())
    return false;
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
    group.scales = scaling_of(*operation.function) != nullptr;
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

u32 BatchScheduler::joint_group(const Operation &operation, u32 kind) {
  const Output &result = state_.outputs[operation.first_output];
  const auto [entry, is_new] = joint_groups_.try_emplace(
      {kind, result.placement, result.typing.type, bool{result.has_gradient}}, static_cast<u32>(groups_.size()));
  if (is_new) groups_.push_back({nullptr, {false}});
  return entry->second;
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
  const bool is_list = traits.batching == autodiff::Batching::LIST_SUM;
  if (is_list && operation.argument_count() >= SHORT_SUM) return add_list(item);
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
    item.group = item.own_group = group;
    if (traits.batching == autodiff::Batching::ADDITION) count_terms(item);
    if (is_list) add_list(item);
    const bool scales_sum = groups_[group].scales && item.producer_count > 0 && items_[producers_.back()].terms > 0;
    if (scales_sum) item.group = joint_group(operation, static_cast<u32>(scaling_of(*operation.function)->op));
  }
}

void BatchScheduler::add_list(Item &item) {
  const Operation &operation = state_.operations[item.id];
  const u32 terms = operation.argument_count();
  list_terms_ += terms;
  if (std::uint64_t{terms} * state_.outputs[operation.first_output].shape().size() > MOST_BATCH_ELEMENTS) return;
  item.terms = terms;
  item.is_list = true;
}

void BatchScheduler::count_terms(Item &item) {
  const Operation &operation = state_.operations[item.id];
  const Placement *placement = state_.outputs[operation.first_output].placement;
  u32 terms = 0, longest_part = 0;
  for (const u32 index : state_.arguments_of(operation)) {
    const Output &term = state_.outputs[index];
    if (term.placement != placement || term.typing.type != Type::F32) return;
    Item *inner = term.uses == 1 ? waiting_producer_of(index) : nullptr;
    const bool is_partial_sum = inner != nullptr && inner->terms > 0 && !inner->is_list;
    if (is_partial_sum) inner->is_partial_sum = true;
    const u32 part = is_partial_sum ? inner->terms : 1;
    terms += part;
    longest_part = std::max(longest_part, part);
  }
  long_chains_ += longest_part < SHORT_SUM && terms >= SHORT_SUM;
  if (std::uint64_t{terms} * placement->shape.size() <= MOST_BATCH_ELEMENTS) item.terms = terms;
}

/// Also counts each item's readers, and finds the additions that long sums replace.
void BatchScheduler::measure_heights() {
  const u32 long_chain = long_chains_ >= SEVERAL_CHAINS ? SHORT_SUM : LONG_SUM;
  for (auto later_first = items_.rbegin(); later_first != items_.rend(); ++later_first) {
    Item &item = *later_first;
    const bool is_in_long_sum = item.is_skipped || (!item.is_list && item.terms >= long_chain);
    item.is_sum = item.is_list || (is_in_long_sum && !item.is_skipped);
    if (is_in_long_sum) item.group = item.own_group = NONE;
    if (item.is_sum && item.terms <= LONGEST_JOINT_SUM) item.group = joint_group(state_.operations[item.id], SUMS);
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

std::span<const u32> BatchScheduler::items_of_stage(std::size_t stage) const {
  const std::size_t end = stage + 1 < stage_starts_.size() ? stage_starts_[stage + 1] : stages_.size();
  return std::span(stages_).first(end).subspan(stage_starts_[stage]);
}

bool BatchScheduler::have_one_function(std::span<const u32> items) const {
  const Item &first = items_[items[0]];
  const auto is_alike = [&](u32 item) { return items_[item].own_group == first.own_group; };
  return first.own_group != NONE && (first.group == first.own_group || std::ranges::all_of(items, is_alike));
}

void BatchScheduler::find_counts_to_pad() {
  for (std::size_t stage = 0; stage < stage_starts_.size(); ++stage) {
    const std::span<const u32> items = items_of_stage(stage);
    const Item &first = items_[items[0]];
    const auto has_same_length = [&](u32 item) { return items_[item].terms == first.terms; };
    if (!first.is_sum || std::ranges::all_of(items, has_same_length)) continue;
    u32 terms = 0;
    for (const u32 item : items) terms += items_[item].terms;
    if (terms >= LEAST_TO_PAD) counts_to_pad_.push_back(terms);
  }
}

u32 BatchScheduler::padded(std::size_t count) const {
  const auto samples = static_cast<u32>(count);
  if (std::ranges::find(counts_to_pad_, samples) == counts_to_pad_.end()) return samples;
  return round_up(samples, std::bit_floor(samples) / SIZES_PER_DOUBLING);
}

void BatchScheduler::run_stage(std::span<const u32> items) {
  const Item &first = items_[items[0]];
  if (items.size() == 1 && (!first.is_sum || (first.is_list && first.terms < LONG_SUM))) {
    run_batch(state_, {&first.id, 1}, {}, 1);
  } else if (have_one_function(items)) {
    run_group(items, groups_[first.own_group]);
  } else if (first.is_sum) {
    run_as_sums(items);
  } else {
    run_group(items, groups_[first.group]);
  }
}

void BatchScheduler::run() {
  measure_heights();
  schedule();
  // Where batching would save less than a quarter of the calls, the script's own order keeps fewer values alive.
  if (4 * stage_starts_.size() > 3 * (items_.size() + list_terms_)) {
    for (const Item &item : items_) run_operation(state_, item.id);
  } else {
    find_counts_to_pad();
    for (std::size_t stage = stage_starts_.size(); stage-- > 0;) run_stage(items_of_stage(stage));
  }
  joint_groups_.clear();
  counts_to_pad_.clear();
  list_terms_ = long_chains_ = 0;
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
void BatchScheduler::run_group(std::span<const u32> items, const Group &group) {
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
      const std::span<const u32> part = std::span(batch).subspan(first, std::min(most_members, batch.size() - first));
      run_batch(state_, part, group.is_shared, padded(part.size()));
    }
  }
}

void BatchScheduler::run_as_sums(std::span<const u32> items) {
  const u32 size = state_.outputs[state_.operations[items_[items[0]].id].first_output].shape().size();
  Sums sums;
  const auto run_collected = [&] {
    const auto terms = static_cast<u32>(sums.terms.size());
    run_sums(state_, sums, sums.members.size() > 1 ? padded(terms) : terms);
    sums = {};
  };
  IndexList open;
  for (const u32 number : items) {
    const Item &sum = items_[number];
    if ((sums.terms.size() + sum.terms) * size > MOST_BATCH_ELEMENTS) run_collected();
    std::ranges::reverse_copy(state_.arguments_of(state_.operations[sum.id]), std::back_inserter(open));
    while (!open.empty()) {
      const u32 index = open.back();
      open.pop_back();
      const Item *inner = sum.is_list ? nullptr : waiting_producer_of(index);
      if (inner == nullptr || !inner->is_skipped) {
        sums.terms.push_back(index);
        continue;
      }
      sums.skipped.push_back(inner->id);
      std::ranges::reverse_copy(state_.arguments_of(state_.operations[inner->id]), std::back_inserter(open));
    }
    sums.rows_of_terms.resize(sums.terms.size(), static_cast<u32>(sums.members.size()));
    sums.members.push_back(sum.id);
  }
  run_collected();
}

}  // namespace primitiv::detail
