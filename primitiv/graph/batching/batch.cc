#include "primitiv/graph/batching/batch.h"

#include <numeric>

#include "primitiv/autodiff/reductions.h"
#include "primitiv/base/log.h"
#include "primitiv/graph/batching/joint_functions.h"
#include "primitiv/graph/forward.h"
#include "primitiv/graph/values.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

using ops::BATCH;

bool is_on_host(const Tensor &x) {
  const Value &value = *TensorInternals::value(x);
  const bool is_upload = value.state == Value::State::HOST && TensorInternals::view(x).is_contiguous();
  return !is_narrow(value.type) && (is_upload || value.state == Value::State::CONSTANT);
}

/// Inputs and constants as one upload, which costs the planner nothing for each.
Tensor join_on_host(std::span<const Tensor *const> xs) {
  const Tensor &first = *xs[0];
  const Shape shape = first.shape().resize_batch(static_cast<u32>(xs.size()));
  const float k = TensorInternals::value(first)->constant;
  if (std::ranges::all_of(xs, [&](const Tensor *x) { return ops::is_constant(*x, k); })) {
    return ops::expand(first, shape);
  }
  std::vector<float> numbers(shape.size());
  auto next = numbers.begin();
  for (const Tensor *x : xs) {
    const Value &value = *TensorInternals::value(*x);
    next = value.state == Value::State::CONSTANT
               ? std::fill_n(next, shape.volume(), value.constant)
               : std::copy_n(value.host.begin() + TensorInternals::offset(*x), shape.volume(), next);
  }
  return ops::upload(first.device(), shape, ops::type_of(first), numbers.data());
}

/// Whether the first `used` rows are all the members of a padded stack, in order, and as many rows follow as it has.
bool match_padded_stack(const GraphState &state, u32 stack, std::span<const u32> rows, u32 used) {
  if (stack == NONE || used == rows.size() || state.stacks[stack].rows != rows.size()) return false;
  for (u32 row = 0; row < used; ++row) {
    if (rows[row] != row) return false;
  }
  return state.batches[state.stacks[stack].batch].members.size() == used;
}

/// Sorts the outputs of an argument by the stacks that they lie in. All but the first `used` are padding.
std::span<const StackPart> parts_of(const GraphState &state, std::span<const u32> outputs, u32 used, Arena &arena) {
  // Consecutive positions with one stack.
  struct Run {
    u32 stack, first, end;
    auto operator<=>(const Run &) const = default;
  };
  SmallVector<Run, 16> runs;
  for (u32 position = 0; position < outputs.size(); ++position) {
    const u32 stack = state.outputs[outputs[position]].stack;
    if (runs.empty() || runs.back().stack != stack) runs.push_back({stack, position, position});
    ++runs.back().end;
  }
  std::ranges::sort(runs);

  const std::span<u32> rows = arena.array<u32>(outputs.size()), positions = arena.array<u32>(outputs.size());
  SmallVector<StackPart, 4> parts;
  for (std::size_t i = 0, start = 0, next = 0; i < runs.size(); ++i) {
    for (u32 position = runs[i].first; position < runs[i].end; ++position, ++next) {
      rows[next] = state.outputs[outputs[position]].row;
      positions[next] = position;
    }
    if (i + 1 < runs.size() && runs[i + 1].stack == runs[i].stack) continue;
    parts.push_back({runs[i].stack, rows.subspan(start, next - start), positions.subspan(start, next - start)});
    start = next;
  }
  // Padding then reads padding, so that the stack is read as it lies.
  if (parts.size() == 1 && match_padded_stack(state, parts[0].stack, rows, used))
    std::iota(rows.begin(), rows.end(), 0);
  return arena.copy<StackPart>(parts);
}

/// The argument as one tensor, with a sample for each member unless they share it.
Tensor join(GraphState &state, BatchArgument &argument, u32 used) {
  if (argument.outputs.size() == 1) {
    const Tensor &x = value_of(state, argument.outputs[0]);
    return ops::expand(x, x.shape().resize_batch(argument.samples));
  }
  argument.parts = parts_of(state, argument.outputs, used, state.batch_lists);
  const auto is_at_hand = [&](u32 stack) { return stack != NONE && state.stacks[stack].value.valid(); };
  if (const StackPart &only = argument.parts[0]; argument.parts.size() == 1 && is_at_hand(only.stack)) {
    return pick_rows(state.stacks[only.stack].value, only.rows);
  }

  // The pieces are concatenated as they come, and `order` then puts their samples in place.
  TensorList pieces;
  RecycledVector<const Tensor *> on_host;
  IndexList order(argument.samples), host_positions;
  u32 next = 0;
  for (const auto &[stack, rows, positions] : argument.parts) {
    if (is_at_hand(stack)) {
      pieces.push_back(pick_rows(state.stacks[stack].value, rows));
      for (const u32 position : positions) order[position] = next++;
      continue;
    }
    for (const u32 position : positions) {
      const Tensor &x = value_of(state, argument.outputs[position]);
      if (is_on_host(x)) {
        on_host.push_back(&x);
        host_positions.push_back(position);
      } else {
        pieces.push_back(x);
        order[position] = next++;
      }
    }
  }
  if (!on_host.empty()) pieces.push_back(join_on_host(on_host));
  for (const u32 position : host_positions) order[position] = next++;
  return pick_rows(ops::concat(pieces, BATCH), order);
}

/// Makes the members' outputs rows of the batch's stacks. The batch keeps what the backward function reads, so the
/// members' own uses for that end. Nothing in here can fail.
void distribute_results(GraphState &state, const Batch &batch, bool saves) {
  ++state.stage;
  for (u32 row = 0; row < batch.members.size(); ++row) {
    Operation &operation = state.operations[batch.members[row]];
    for (u32 i = 0; i < operation.output_count(); ++i) {
      Output &output = state.outputs[operation.first_output + i];
      output.stack = batch.first_stack + i;
      output.row = row;
      output.uses -= keeps_results(operation);
      output.holds_stack = output.uses > 0;
      state.stacks[output.stack].holders += output.holds_stack;
    }
    const bool keeps_any = (operation.function->traits.keep & autodiff::KEEP_X) != 0;
    for (u32 i = 0; keeps_any && i < operation.argument_count(); ++i) {
      if (keeps_argument(state, operation, i)) release(state, state.arguments_of(operation)[i]);
    }
    operation.is_retained = false;
    operation.saves = saves && operation.function == batch.function;
    mark_evaluated(state, operation);
  }
  for (u32 stack = batch.first_stack; stack < state.stacks.size(); ++stack) {
    if (state.stacks[stack].holders == 0) state.stacks[stack].value.invalidate();
  }
  ++state.stage;
}

/// Of the samples of its arguments, all but the first `used` are padding.
void run(GraphState &state, Batch batch, u32 used) {
  const Operation &leader = state.operations[batch.members[0]];
  const Output &result = state.outputs[leader.first_output];
  const autodiff::Traits &traits = batch.function->traits;
  const auto count = static_cast<u32>(batch.members.size());
  const ops::Origin origin(leader.name());
  PRIMITIV_LOG(TRACE, "batched {} {} of {} samples", count, leader.name(), batch.arguments.back().samples);

  // The members' ids and draws, in their order, become those of the one call.
  IndexList ids;
  ops::RngReplay::DrawsByOperation draws;
  if (traits.has_id) ids.reserve(batch.rows);
  for (u32 row = 0; row < batch.rows && (traits.has_id || traits.draws_once); ++row) {
    const u32 member = batch.members[std::min(row, count - 1)];
    if (traits.has_id) ids.push_back(state.ids_of(state.operations[member])[0]);
    if (traits.draws_once) draws[0].push_back(state.draws[member][0]);
  }
  TensorPointers arguments;
  batch.argument_values.reserve(batch.arguments.size());
  for (BatchArgument &argument : batch.arguments) {
    arguments.push_back(&batch.argument_values.emplace_back(join(state, argument, used)));
  }
  batch.is_retained =
      std::ranges::any_of(batch.members, [&](u32 id) -> bool { return state.operations[id].is_retained; });
  batch.results.resize(leader.output_count());
  Forward call{leader.name(), arguments, result.typing.type, batch.is_retained ? &batch.saved : nullptr, ids};
  const ops::RngReplay replay(draws, 0);
  batch.function->forward(call, batch.results);
  round_to_result_type(batch.results, result.typing);

  batch.first_stack = static_cast<u32>(state.stacks.size());
  const Shape shape = result.shape().resize_batch(batch.rows);
  for (const Tensor &y : batch.results) {
    state.stacks.emplace_back(Stack{ops::expand(y, shape), static_cast<u32>(state.batches.size()), batch.rows});
  }
  for (u32 i = 0; i < batch.argument_values.size(); ++i) {
    if (!batch.is_retained || !traits.reads_argument(i)) batch.argument_values[i].invalidate();
  }
  if (!batch.is_retained || !traits.reads_results()) std::ranges::for_each(batch.results, &Tensor::invalidate);
  distribute_results(state, state.batches.emplace_back(std::move(batch)), call.has_saved);
}

/// The members' function, or one that stands for them all.
const Function &joint_function(GraphState &state, std::span<const u32> members, u32 rows) {
  const Function &first = *state.operations[members[0]].function;
  const autodiff::MapWithNumber *scaling = scaling_of(first);
  const auto has_another = [&](u32 id) { return state.operations[id].function != &first; };
  if (scaling == nullptr || std::ranges::none_of(members, has_another)) return first;
  const std::span<float> numbers = state.batch_lists.array<float>(rows);
  for (std::size_t row = 0; row < rows; ++row) {
    numbers[row] = scaling_of(*state.operations[members[std::min(row, members.size() - 1)]].function)->number;
  }
  return state.batch_lists.make<ScaleEach>(scaling->op, numbers);
}

}  // namespace

void run_batch(GraphState &state, std::span<const u32> members, std::span<const bool> is_shared, u32 rows) {
  if (members.size() == 1) {
    ++state.stage;
    return run_operation(state, members[0]);
  }
  const Function &function = joint_function(state, members, rows);
  Arena &lists = state.batch_lists;
  Batch batch{&function, lists.copy(members), lists.array<BatchArgument>(function.argument_count), rows};
  for (u32 i = 0; i < batch.arguments.size(); ++i) {
    const auto argument_of = [&](u32 id) { return state.arguments[state.operations[id].first_argument + i]; };
    const auto differs = [&, first = argument_of(members[0])](u32 id) { return argument_of(id) != first; };
    const u32 samples = is_shared[i] || std::ranges::none_of(members, differs) ? 1 : rows;
    const std::span<u32> outputs = lists.array<u32>(samples);
    const auto used = members.first(std::min<std::size_t>(samples, members.size()));
    std::fill(std::ranges::transform(used, outputs.begin(), argument_of).out, outputs.end(), argument_of(used.back()));
    batch.arguments[i] = {outputs, samples};
  }
  const bool has_samples = std::ranges::max(batch.arguments, {}, &BatchArgument::samples).samples > 1;
  if (!has_samples && !function.traits.has_id) {
    // All members have the same arguments. The smallest that may have a batch is repeated, to give the result one.
    const auto cost = [&](const BatchArgument &argument) {
      return std::pair(function.shares(&argument - batch.arguments.data()),
                       state.outputs[argument.outputs[0]].shape().size());
    };
    std::ranges::min_element(batch.arguments, {}, cost)->samples = rows;
  }
  run(state, std::move(batch), static_cast<u32>(members.size()));
}

void run_sums(GraphState &state, const Sums &sums, u32 samples) {
  static const FunctionOf<autodiff::Reduce> SUM_OF_SAMPLES({ops::Op::ADD, BATCH, BATCH});
  const auto count = static_cast<u32>(sums.members.size()), used = static_cast<u32>(sums.terms.size());
  Arena &lists = state.batch_lists;
  // Terms may be added in any order, and that of their stacks needs no gather.
  RecycledVector<std::pair<std::uint64_t, u32>> order(used);
  for (u32 i = 0; i < used; ++i) {
    const Output &term = state.outputs[sums.terms[i]];
    order[i] = {term.stack == NONE || count == 1 ? ~std::uint64_t{0} : std::uint64_t{term.stack} << 32 | term.row, i};
  }
  if (!std::ranges::is_sorted(order)) std::ranges::sort(order);
  const std::span<u32> terms = lists.array<u32>(samples), rows_of_terms = lists.array<u32>(samples);
  for (u32 i = 0; i < samples; ++i) {
    terms[i] = sums.terms[order[std::min(i, used - 1)].second];
    rows_of_terms[i] = i < used ? sums.rows_of_terms[order[i].second] : count;
  }
  const Function *function = &SUM_OF_SAMPLES;
  if (count > 1) function = &lists.make<SumIntoRows>(rows_of_terms, count);
  const BatchArgument argument{terms, samples};
  run(state, {function, lists.copy<u32>(sums.members), lists.copy<BatchArgument>({&argument, 1}), count, rows_of_terms},
      used);
  for (const u32 skipped : sums.skipped) mark_evaluated(state, state.operations[skipped]);
}

Tensor pick_rows(const Tensor &x, std::span<const u32> rows) {
  const auto count = static_cast<u32>(rows.size());
  if (std::ranges::max(rows) < x.shape().batch()) {
    if (TensorInternals::strides(x)[BATCH] == 0) return ops::expand(x, x.shape().resize_batch(count));
    const auto is_gap = [](u32 row, u32 next) { return next != row + 1; };
    if (std::ranges::adjacent_find(rows, is_gap) == rows.end()) return ops::slice(x, BATCH, rows[0], rows[0] + count);
  }
  return ops::gather(x, ops::indices(x.device(), Shape({}, count), rows), BATCH);
}

Tensor pick_rows_if_batched(const Tensor &x, std::span<const u32> rows) {
  return x.valid() && x.shape().has_batch() ? pick_rows(x, rows) : x;
}

Batch with_members(const GraphState &state, const Batch &batch, std::span<const u32> rows, Arena &arena) {
  Batch part = batch;
  for (TensorList *tensors : {&part.argument_values, &part.results, &part.saved}) {
    for (Tensor &x : *tensors) x = pick_rows_if_batched(x, rows);
  }
  IndexList kept_terms;
  if (!batch.rows_of_terms.empty()) {
    IndexList rows_of_terms;
    for (u32 term = 0; term < batch.rows_of_terms.size(); ++term) {
      const auto found = std::ranges::lower_bound(rows, batch.rows_of_terms[term]);
      if (found == rows.end() || *found != batch.rows_of_terms[term]) continue;
      kept_terms.push_back(term);
      rows_of_terms.push_back(static_cast<u32>(found - rows.begin()));
    }
    part.rows_of_terms = arena.copy<u32>(rows_of_terms);
  }
  const std::span<const u32> samples = batch.rows_of_terms.empty() ? rows : kept_terms;
  part.arguments = arena.copy<BatchArgument>(batch.arguments);
  for (BatchArgument &argument : part.arguments) {
    if (argument.samples > 1) argument.samples = static_cast<u32>(samples.size());
    if (argument.outputs.size() > 1) {
      const std::span<u32> kept = arena.array<u32>(samples.size());
      std::ranges::transform(samples, kept.begin(), [&](u32 sample) { return argument.outputs[sample]; });
      argument.outputs = kept;
    }
    argument.parts = parts_of(state, argument.outputs, static_cast<u32>(argument.outputs.size()), arena);
  }
  return part;
}

}  // namespace primitiv::detail
