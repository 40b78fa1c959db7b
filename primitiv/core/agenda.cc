#include "primitiv/core/agenda.h"

#include <queue>
#include <ranges>
#include <typeinfo>

#include "primitiv/core/batch.h"

namespace primitiv::detail {
namespace {

using ops::u32;

/// A value of more elements is not copied for each of its readers, if it is made of weights or has many uses.
constexpr u32 SMALL_VALUE = 1024, MANY_USES = 8;
constexpr u32 MOST_BATCH_ELEMENTS = 1 << 24;
/// A chain of additions with this many terms becomes a reduction.
constexpr u32 LONG_SUM = 32;
constexpr std::size_t MOST_SPLITS = 8;

}  // namespace

GraphState::Agenda::Item *GraphState::Agenda::producer(u32 index) {
  const u32 id = state_.outputs[index].operation;
  return has(id) ? &items_[state_.operations[id].place] : nullptr;
}

/// Names an argument that all members of a batch must have in common, and is 0 for any other.
std::uintptr_t GraphState::Agenda::identity(const Operation &operation, u32 argument) const {
  const u32 index = state_.arguments_of(operation)[argument];
  const Output &output = state_.outputs[index];
  const Operation &source = state_.operations[output.operation];
  // The low bits of an address are free to tell the cases apart.
  const auto of_output = [](u32 i) { return std::uintptr_t{i} << 2 | 2; };
  if (source.is_parameter()) return reinterpret_cast<std::uintptr_t>(&*source.parameter) | source.has_gradient;
  const bool is_shared = operation.function->batching.shares(argument);
  if (!is_shared && output.shape.size() <= SMALL_VALUE) return 0;
  if (const u32 original = has(output.operation) ? items_[source.place].original : NONE; original != NONE) {
    return of_output(state_.operations[original].first_output + index - source.first_output);
  }
  return is_shared || output.uses >= MANY_USES || output.shape.size() > LARGEST_SAMPLE ? of_output(index) : 0;
}

std::size_t GraphState::Agenda::Alike::operator()(u32 id) const {
  const GraphState &state = agenda->state_;
  const Operation &operation = state.operations[id];
  std::size_t hash = reinterpret_cast<std::uintptr_t>(operation.name) + state.outputs[operation.first_output].shape[0];
  const auto mix = [&](std::size_t word) { hash = (hash ^ word) * 0x9e3779b1U + (hash >> 20); };
  std::ranges::for_each(operation.function->batching.settings, mix);
  for (u32 i = 0; i < operation.argument_count; ++i) {
    mix(agenda->identity(operation, i) + state.outputs[state.arguments_of(operation)[i]].shape.size());
  }
  return hash;
}

bool GraphState::Agenda::Alike::operator()(u32 first, u32 second) const {
  const GraphState &state = agenda->state_;
  const Operation &a = state.operations[first], &b = state.operations[second];
  const Function &f = *a.function, &g = *b.function;
  const auto have_one_form = [&](u32 i, u32 j) {
    const Output &x = state.outputs[i], &y = state.outputs[j];
    return x.shape == y.shape && x.device == y.device && x.typing.type == y.typing.type;
  };
  if (a.name != b.name || typeid(f) != typeid(g) || f.batching.settings != g.batching.settings ||
      a.argument_count != b.argument_count || a.output_count != b.output_count || a.has_gradient != b.has_gradient ||
      !have_one_form(a.first_output, b.first_output)) {
    return false;
  }
  for (u32 i = 0; i < a.argument_count; ++i) {
    if (!have_one_form(state.arguments_of(a)[i], state.arguments_of(b)[i])) return false;
    if (agenda->identity(a, i) != agenda->identity(b, i)) return false;
  }
  return true;
}

void GraphState::Agenda::add(u32 id) {
  Operation &operation = state_.operations[id];
  operation.place = static_cast<u32>(items_.size());
  Item &item = items_.emplace_back(Item{id});
  const Batching &batching = operation.function->batching;
  if (!batching.is_by_sample()) return;
  bool is_of_weights = state_.outputs[operation.first_output].shape.size() > SMALL_VALUE;
  for (u32 i = 0; is_of_weights && i < operation.argument_count; ++i) is_of_weights = identity(operation, i) != 0;
  if (is_of_weights && !batching.draws && !batching.id) {
    item.original = *leaders_.insert(id).first;
  } else if (operation.may_join_batch) {
    const u32 leader = *leaders_.insert(id).first;
    if (leader == id) kinds_.emplace_back();
    item.kind = leader == id ? static_cast<u32>(kinds_.size() - 1) : items_[state_.operations[leader].place].kind;
    if (batching.kind == Batching::Kind::ADDITION) count_terms(item);
  }
}

void GraphState::Agenda::count_terms(Item &item) {
  const Operation &operation = state_.operations[item.id];
  const Shape &shape = state_.outputs[operation.first_output].shape;
  u32 terms = 0;
  for (const u32 index : state_.arguments_of(operation)) {
    const Output &term = state_.outputs[index];
    if (term.shape != shape || term.typing.type != Type::F32) return;
    const Item *inner = term.uses == 1 ? producer(index) : nullptr;
    terms += inner != nullptr && inner->terms > 0 ? inner->terms : 1;
  }
  if (std::uint64_t{terms} * shape.size() <= MOST_BATCH_ELEMENTS) item.terms = terms;
}

void GraphState::Agenda::measure() {
  for (Item &item : std::views::reverse(items_)) {
    const bool is_summed = item.is_within_sum || item.terms >= LONG_SUM;
    if (is_summed) item.kind = NONE;
    if (item.kind != NONE) {
      kinds_[item.kind].heights += item.height;
      ++kinds_[item.kind].count;
    }
    for (const u32 index : state_.arguments_of(state_.operations[item.id])) {
      Item *source = producer(index);
      if (source == nullptr) continue;
      source->height = std::max(source->height, item.height + 1);
      source->is_within_sum = is_summed && source->terms > 0 && state_.outputs[index].uses == 1;
      ++source->readers;
    }
  }
}

/// The operations that run together, the last ones first.
std::vector<std::vector<u32>> GraphState::Agenda::schedule() {
  std::vector<std::vector<u32>> turns;
  std::vector<u32> alone;
  using Entry = std::pair<double, u32>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> by_height;
  const auto make_ready = [&](const Item &item) {
    if (item.kind == NONE) return alone.push_back(item.id);
    Kind &kind = kinds_[item.kind];
    if (kind.ready.empty()) by_height.emplace(static_cast<double>(kind.heights) / kind.count, item.kind);
    kind.ready.push_back(item.id);
  };
  const auto free_sources = [&](u32 id) {
    for (const u32 index : state_.arguments_of(state_.operations[id])) {
      if (Item *source = producer(index); source != nullptr && --source->readers == 0) make_ready(*source);
    }
  };
  for (const Item &item : items_) {
    if (item.readers == 0) make_ready(item);
  }
  while (!alone.empty() || !by_height.empty()) {
    if (alone.empty()) {
      turns.push_back(std::exchange(kinds_[by_height.top().second].ready, {}));
      by_height.pop();
      std::ranges::for_each(turns.back(), free_sources);
      continue;
    }
    const u32 id = alone.back();
    alone.pop_back();
    if (!items_[state_.operations[id].place].is_within_sum) turns.push_back({id});
    free_sources(id);
  }
  return turns;
}

void GraphState::Agenda::run() {
  measure();
  const std::vector<std::vector<u32>> turns = schedule();
  // Where little would be gained, the script's own order keeps fewer values alive.
  if (4 * turns.size() > 3 * items_.size()) {
    for (const Item &item : items_) state_.run_forward(item.id);
  } else {
    for (const std::vector<u32> &ids : std::views::reverse(turns)) {
      items_[state_.operations[ids[0]].place].terms >= LONG_SUM ? run_sum(ids[0]) : run_alike(ids);
    }
  }
  items_.clear();
  kinds_.clear();
  if (!leaders_.empty()) leaders_ = decltype(leaders_)(0, Alike{this}, Alike{this});
}

// Members line up with the rows of the latest stack that they read. Those that read a whole stack run by themselves,
// so that they fuse with what made it. Only a weight is worth a copy to meet in one batch.
void GraphState::Agenda::run_alike(const std::vector<u32> &ids) {
  struct Member {
    u32 stack, row, id;
    auto operator<=>(const Member &) const = default;
  };
  const Operation &leader = state_.operations[ids[0]];
  std::vector<bool> shared(leader.argument_count);
  u32 largest = state_.outputs[leader.first_output].shape.size() * leader.output_count;
  for (u32 i = 0; i < leader.argument_count && ids.size() > 1; ++i) {
    shared[i] = identity(leader, i) != 0;
    if (!shared[i]) largest = std::max(largest, state_.outputs[state_.arguments_of(leader)[i]].shape.size());
  }
  std::vector<Member> members;
  members.reserve(ids.size());
  for (const u32 id : ids) {
    Member &member = members.emplace_back(Member{NONE, 0, id});
    for (const u32 index : state_.arguments_of(state_.operations[id])) {
      const Output &output = state_.outputs[index];
      if (output.stack != NONE && (member.stack == NONE || output.stack > member.stack))
        member = {output.stack, output.row, id};
    }
  }
  if (!std::ranges::is_sorted(members)) std::ranges::sort(members);

  std::vector<std::vector<u32>> batches(1);
  for (auto first = members.begin(), last = first; first != members.end(); first = last) {
    bool is_in_line = first->stack != NONE;
    for (; last != members.end() && last->stack == first->stack; ++last) is_in_line &= last->row == last - first;
    const bool is_whole = is_in_line && last - first > 1 && last - first == state_.stacks_[first->stack].rows;
    std::vector<u32> &batch = is_whole ? batches.emplace_back() : batches[0];
    std::transform(first, last, std::back_inserter(batch), [](const Member &member) { return member.id; });
  }
  if (batches.size() > MOST_SPLITS || std::ranges::count(shared, true) > 0) {
    batches.assign(1, std::vector<u32>(members.size()));
    std::ranges::transform(members, batches[0].begin(), &Member::id);
  }
  const std::size_t most = std::max(MOST_BATCH_ELEMENTS / largest, 1U);
  for (std::span<const u32> rest : batches) {
    for (; !rest.empty(); rest = rest.subspan(std::min(most, rest.size()))) {
      state_.run_batch(rest.first(std::min(most, rest.size())), shared);
    }
  }
}

void GraphState::Agenda::run_sum(u32 id) {
  std::vector<u32> terms, within, open{state_.operations[id].first_output};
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
  state_.run_sum(id, std::move(terms), within);
}

}  // namespace primitiv::detail
