#include "primitiv/graph/batching/scheduler.h"

#include <queue>

#include "primitiv/graph/batching/batch.h"

namespace primitiv::detail {
namespace {

using ops::u32;

/// A value of more elements is not copied for each of its readers, if it is made of weights or has many uses.
constexpr u32 SMALL_VALUE = 1024, MANY_USES = 8;
/// An operation on more elements keeps a device busy without company.
constexpr u32 LARGEST_SAMPLE = 1 << 16;
/// The identity of a parameter, which alike operations have in common anyway.
constexpr u32 OF_FUNCTION = ~u32{0} - 1;
constexpr u32 MOST_BATCH_ELEMENTS = 1 << 24;
/// A chain of additions with this many terms becomes a reduction.
constexpr u32 LONG_SUM = 32;
constexpr std::size_t MOST_SPLITS = 8, LEAST_UNSTACKED = 6;

}  // namespace

inline GraphState::BatchScheduler::Item *GraphState::BatchScheduler::producer(u32 index) {
  const u32 id = state_.outputs[index].operation;
  return has(id) ? &items_[state_.operations[id].place] : nullptr;
}

/// If all members of a batch must have this argument in common: an output that stands for it. Otherwise none.
inline u32 GraphState::BatchScheduler::identity(const Operation &operation, u32 argument) {
  const u32 index = state_.arguments_of(operation)[argument];
  const Output &output = state_.outputs[index];
  if (output.is_parameter) return OF_FUNCTION;
  const bool is_shared = operation.function->shares(argument);
  if (!is_shared && output.shape().size() <= SMALL_VALUE) return NONE;
  if (const Item *item = producer(index); item != nullptr && item->original != NONE) {
    return state_.operations[item->original].first_output + index - state_.operations[item->id].first_output;
  }
  return is_shared || output.uses >= MANY_USES || output.shape().size() > LARGEST_SAMPLE ? index : NONE;
}

/// Operations are of one kind if they have one function, and the same identities.
u32 GraphState::BatchScheduler::kind_of(const Operation &operation) {
  const auto add_kind = [&](bool has_identities) {
    auto &shared = kinds_.emplace_back(Kind{operation.function}).shared;
    for (u32 i = 0; i < operation.argument_count(); ++i) {
      shared.push_back(has_identities ? identity(operation, i) != NONE : identity(operation, i) == OF_FUNCTION);
    }
    return static_cast<u32>(kinds_.size() - 1);
  };
  u32 &plain = operation.function->place;
  if (plain >= kinds_.size() || kinds_[plain].function != operation.function) plain = add_kind(false);
  Numbers key;
  for (u32 i = 0; i < operation.argument_count(); ++i) {
    if (const u32 common = identity(operation, i); common < OF_FUNCTION) key.insert(key.end(), {plain, i, common});
  }
  if (key.empty()) return plain;
  const auto known = by_identities_.find(key);
  return known != by_identities_.end() ? known->second : by_identities_[key] = add_kind(true);
}

void GraphState::BatchScheduler::add(u32 id) {
  Operation &operation = state_.operations[id];
  operation.place = static_cast<u32>(items_.size());
  Item &item = items_.emplace_back();
  item.id = id;
  item.first_source = static_cast<u32>(sources_.size());
  for (const u32 index : state_.arguments_of(operation)) {
    const u32 source = state_.outputs[index].operation;
    if (has(source)) sources_.push_back(state_.operations[source].place);
  }
  item.source_count = static_cast<u32>(sources_.size()) - item.first_source;
  if (operation.may_join_batch) {
    const Function &function = *operation.function;
    const u32 kind = kind_of(operation), size = state_.outputs[operation.first_output].shape().size();
    // A large value that is made of weights alone is the same for all of its kind, so it counts as a weight itself.
    bool is_common = size > SMALL_VALUE && !function.draws && !function.has_id;
    for (u32 i = 0; is_common && i < operation.argument_count(); ++i) is_common = identity(operation, i) != NONE;
    if (is_common) {
      if (kinds_[kind].original == NONE) kinds_[kind].original = id;
      item.original = kinds_[kind].original;
    } else if (size <= LARGEST_SAMPLE) {
      item.kind = kind;
      if (function.kind == Batching::Kind::ADDITION) count_terms(item);
    }
  }
}

void GraphState::BatchScheduler::count_terms(Item &item) {
  const Operation &operation = state_.operations[item.id];
  const Placement *placement = state_.outputs[operation.first_output].placement;
  u32 terms = 0;
  for (const u32 index : state_.arguments_of(operation)) {
    const Output &term = state_.outputs[index];
    if (term.placement != placement || term.typing.type != Type::F32) return;
    Item *inner = term.uses == 1 ? producer(index) : nullptr;
    const bool is_partial_sum = inner != nullptr && inner->terms > 0;
    if (is_partial_sum) inner->is_partial_sum = true;
    terms += is_partial_sum ? inner->terms : 1;
  }
  if (std::uint64_t{terms} * placement->shape.size() <= MOST_BATCH_ELEMENTS) item.terms = terms;
}

void GraphState::BatchScheduler::measure() {
  for (std::size_t place = items_.size(); place-- > 0;) {
    Item &item = items_[place];
    const bool is_summed = item.is_within_sum || item.terms >= LONG_SUM;
    if (is_summed) item.kind = NONE;
    if (item.kind != NONE) {
      kinds_[item.kind].heights += item.height;
      ++kinds_[item.kind].count;
    }
    for (const u32 place : sources_of(item)) {
      Item &source = items_[place];
      source.height = std::max(source.height, item.height + 1);
      source.is_within_sum = is_summed && source.is_partial_sum;
      ++source.readers;
    }
  }
}

void GraphState::BatchScheduler::schedule() {
  Numbers alone;
  const auto add_turn = [&](std::span<const u32> places) {
    turn_starts_.push_back(static_cast<u32>(turns_.size()));
    turns_.insert(turns_.end(), places.begin(), places.end());
  };
  // Of the kinds that are ready, the least comes first: whether it has a weight, its mean height, and its number.
  using Entry = std::tuple<bool, double, u32>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> by_height;
  const auto make_ready = [&](u32 place) {
    if (items_[place].kind == NONE) return alone.push_back(place);
    Kind &kind = kinds_[items_[place].kind];
    if (kind.ready.empty())
      by_height.emplace(kind.has_weight(), static_cast<double>(kind.heights) / kind.count, items_[place].kind);
    kind.ready.push_back(place);
  };
  const auto free_sources = [&](u32 place) {
    for (const u32 source : sources_of(items_[place])) {
      if (--items_[source].readers == 0) make_ready(source);
    }
  };
  for (u32 place = 0; place < items_.size(); ++place) {
    if (items_[place].readers == 0) make_ready(place);
  }
  while (!alone.empty() || !by_height.empty()) {
    if (alone.empty()) {
      Numbers &ready = kinds_[std::get<u32>(by_height.top())].ready;
      by_height.pop();
      add_turn(ready);
      ready.clear();
      std::for_each(turns_.begin() + turn_starts_.back(), turns_.end(), free_sources);
      continue;
    }
    const u32 place = alone.back();
    alone.pop_back();
    if (!items_[place].is_within_sum) add_turn({&place, 1});
    free_sources(place);
  }
}

void GraphState::BatchScheduler::run() {
  measure();
  schedule();
  // Where little would be gained, the script's own order keeps fewer values alive.
  if (4 * turn_starts_.size() > 3 * items_.size()) {
    for (const Item &item : items_) state_.run_forward(item.id);
  } else {
    for (std::size_t turn = turn_starts_.size(), end = turns_.size(); turn-- > 0; end = turn_starts_[turn]) {
      const std::span<const u32> places = std::span(turns_).first(end).subspan(turn_starts_[turn]);
      const Item &first = items_[places[0]];
      if (first.terms >= LONG_SUM) {
        run_sum(first.id);
      } else if (places.size() == 1) {
        state_.run_batch({&first.id, 1}, {});
      } else {
        run_alike(places);
      }
    }
  }
  items_.clear();
  sources_.clear();
  kinds_.clear();
  by_identities_.clear();
  turns_.clear();
  turn_starts_.clear();
}

/// The operations of these items. They lie far apart, so they are fetched in stages, whose cache misses overlap.
Numbers GraphState::BatchScheduler::fetch(std::span<const u32> places) const {
  Numbers ids(places.size());
  std::ranges::transform(places, ids.begin(), [&](u32 place) { return items_[place].id; });
  for (const u32 id : ids) prefetch(&state_.operations[id]);
  for (const u32 id : ids) {
    const Operation &operation = state_.operations[id];
    prefetch(state_.arguments_of(operation).data());
    for (u32 i = 0; i < operation.output_count(); ++i) prefetch(&state_.outputs[operation.first_output + i]);
  }
  for (const u32 id : ids) {
    for (const u32 index : state_.arguments_of(state_.operations[id])) prefetch(&state_.outputs[index]);
  }
  return ids;
}

// Members line up with the rows of the latest stack that they read. Those that read a whole stack run by themselves,
// so that they fuse with what made it. Only a weight is worth a copy to meet in one batch.
void GraphState::BatchScheduler::run_alike(std::span<const u32> places) {
  struct Member {
    u32 stack, row, id;
    auto operator<=>(const Member &) const = default;
  };
  const Operation &leader = state_.operations[items_[places[0]].id];
  const Kind &kind = kinds_[items_[places[0]].kind];
  u32 largest = state_.outputs[leader.first_output].shape().size() * leader.output_count();
  for (u32 i = 0; i < leader.argument_count(); ++i) {
    if (!kind.shared[i]) largest = std::max(largest, state_.outputs[state_.arguments_of(leader)[i]].shape().size());
  }
  RecycledVector<Member> members;
  members.reserve(places.size());
  for (const u32 id : fetch(places)) {
    Member &member = members.emplace_back(Member{NONE, 0, id});
    for (const u32 index : state_.arguments_of(state_.operations[id])) {
      const Output &output = state_.outputs[index];
      if (output.stack != NONE && (member.stack == NONE || output.stack > member.stack))
        member = {output.stack, output.row, id};
    }
  }
  if (!std::ranges::is_sorted(members)) std::ranges::sort(members);

  RecycledVector<Numbers> batches(1);
  for (auto first = members.begin(), last = first; first != members.end(); first = last) {
    bool is_in_line = first->stack != NONE;
    for (; last != members.end() && last->stack == first->stack; ++last) is_in_line &= last->row == last - first;
    const bool is_whole = is_in_line && last - first > 1 && last - first == state_.stacks_[first->stack].rows;
    Numbers &batch = is_whole ? batches.emplace_back() : batches[0];
    if (batch.empty()) batch.reserve(last - first);
    std::transform(first, last, std::back_inserter(batch), [](const Member &member) { return member.id; });
  }
  if (batches.size() > MOST_SPLITS || kind.has_weight()) {
    batches.assign(1, Numbers(members.size()));
    std::ranges::transform(members, batches[0].begin(), &Member::id);
  }
  // The few alike gates of a single cell fuse better apart.
  const bool stay_apart = members.size() < LEAST_UNSTACKED && members[0].stack == NONE && !kind.has_weight();
  const std::size_t most = stay_apart ? 1 : std::max(MOST_BATCH_ELEMENTS / largest, 1U);
  for (std::span<const u32> rest : batches) {
    for (; !rest.empty(); rest = rest.subspan(std::min(most, rest.size()))) {
      state_.run_batch(rest.first(std::min(most, rest.size())), kind.shared);
    }
  }
}

void GraphState::BatchScheduler::run_sum(u32 id) {
  Numbers terms, within, open{state_.operations[id].first_output};
  while (!open.empty()) {
    const u32 index = open.back();
    open.pop_back();
    const Item *item = producer(index);
    if (item == nullptr || (item->id != id && !item->is_within_sum)) {
      terms.push_back(index);
      continue;
    }
    if (item->id != id) within.push_back(item->id);
    std::ranges::reverse_copy(state_.arguments_of(state_.operations[item->id]), std::back_inserter(open));
  }
  state_.run_sum(id, terms, within);
}

}  // namespace primitiv::detail
