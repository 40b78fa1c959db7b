#include "primitiv/graph/batching/batch.h"

#include "primitiv/autodiff/reductions.h"
#include "primitiv/base/log.h"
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

/// Sorts the outputs of an argument by the stacks that they lie in.
std::span<const StackPart> parts_of(const GraphState &state, std::span<const u32> outputs, Arena &arena) {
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
  return arena.copy<StackPart>(parts);
}

/// The argument as one tensor, with a sample for each member unless they share it.
Tensor join(GraphState &state, BatchArgument &argument) {
  if (argument.outputs.size() == 1) {
    const Tensor &x = value_of(state, argument.outputs[0]);
    return ops::expand(x, x.shape().resize_batch(argument.samples));
  }
  argument.parts = parts_of(state, argument.outputs, state.batch_lists);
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
    operation.saves = saves;
    mark_evaluated(state, operation);
  }
  for (u32 stack = batch.first_stack; stack < state.stacks.size(); ++stack) {
    if (state.stacks[stack].holders == 0) state.stacks[stack].value.invalidate();
  }
  ++state.stage;
}

void run(GraphState &state, Batch batch) {
  const Operation &leader = state.operations[batch.members[0]];
  const Output &result = state.outputs[leader.first_output];
  const autodiff::Traits &traits = batch.function->traits;
  const auto count = static_cast<u32>(batch.members.size());
  const ops::Origin origin(leader.name());
  PRIMITIV_LOG(TRACE, "batched {} {} of {} samples", count, leader.name(), batch.arguments.back().samples);

  // The members' ids and draws, in their order, become those of the one call.
  IndexList ids;
  ops::RngReplay::DrawsByOperation draws;
  if (traits.has_id) ids.reserve(count);
  for (u32 i = 0; i < count && (traits.has_id || traits.draws_once); ++i) {
    if (traits.has_id) ids.push_back(state.ids_of(state.operations[batch.members[i]])[0]);
    if (traits.draws_once) draws[0].push_back(state.draws[batch.members[i]][0]);
  }
  TensorPointers arguments;
  batch.argument_values.reserve(batch.arguments.size());
  for (BatchArgument &argument : batch.arguments) {
    arguments.push_back(&batch.argument_values.emplace_back(join(state, argument)));
  }
  batch.is_retained =
      std::ranges::any_of(batch.members, [&](u32 id) -> bool { return state.operations[id].is_retained; });
  batch.results.resize(leader.output_count());
  Forward call{leader.name(), arguments, result.typing.type, batch.is_retained ? &batch.saved : nullptr, ids};
  const ops::RngReplay replay(draws, 0);
  batch.function->forward(call, batch.results);
  round_to_result_type(batch.results, result.typing);

  batch.first_stack = static_cast<u32>(state.stacks.size());
  const Shape shape = result.shape().resize_batch(count);
  for (const Tensor &y : batch.results) {
    state.stacks.emplace_back(Stack{ops::expand(y, shape), static_cast<u32>(state.batches.size()), count});
  }
  for (u32 i = 0; i < batch.argument_values.size(); ++i) {
    if (!batch.is_retained || !traits.reads_argument(i)) batch.argument_values[i].invalidate();
  }
  if (!batch.is_retained || !traits.reads_results()) std::ranges::for_each(batch.results, &Tensor::invalidate);
  distribute_results(state, state.batches.emplace_back(std::move(batch)), call.has_saved);
}

}  // namespace

void run_batch(GraphState &state, std::span<const u32> members, std::span<const bool> is_shared) {
  if (members.size() == 1) {
    ++state.stage;
    return run_operation(state, members[0]);
  }
  const Function &function = *state.operations[members[0]].function;
  const auto count = static_cast<u32>(members.size());
  Arena &lists = state.batch_lists;
  Batch batch{&function, lists.copy(members), lists.array<BatchArgument>(function.argument_count)};
  for (u32 i = 0; i < batch.arguments.size(); ++i) {
    const auto argument_of = [&](u32 id) { return state.arguments[state.operations[id].first_argument + i]; };
    const auto differs = [&, first = argument_of(members[0])](u32 id) { return argument_of(id) != first; };
    const u32 samples = is_shared[i] || std::ranges::none_of(members, differs) ? 1 : count;
    const std::span<u32> outputs = lists.array<u32>(samples);
    std::ranges::transform(members.first(samples), outputs.begin(), argument_of);
    batch.arguments[i] = {outputs, samples};
  }
  const bool has_samples = std::ranges::max(batch.arguments, {}, &BatchArgument::samples).samples > 1;
  if (!has_samples && !function.traits.has_id) {
    // All members have the same arguments. The smallest that may have a batch is repeated, to give the result one.
    const auto cost = [&](const BatchArgument &argument) {
      return std::pair(function.shares(&argument - batch.arguments.data()),
                       state.outputs[argument.outputs[0]].shape().size());
    };
    std::ranges::min_element(batch.arguments, {}, cost)->samples = count;
  }
  run(state, std::move(batch));
}

void run_sum(GraphState &state, u32 id, std::span<const u32> terms, std::span<const u32> inner) {
  static const FunctionOf<autodiff::Reduce> SUM_OF_SAMPLES({ops::Op::ADD, BATCH, BATCH});
  Arena &lists = state.batch_lists;
  const BatchArgument samples{lists.copy(terms), static_cast<u32>(terms.size())};
  run(state, {&SUM_OF_SAMPLES, lists.copy<u32>({&id, 1}), lists.copy<BatchArgument>({&samples, 1})});
  for (const u32 skipped : inner) mark_evaluated(state, state.operations[skipped]);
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
  part.arguments = arena.copy<BatchArgument>(batch.arguments);
  for (BatchArgument &argument : part.arguments) {
    if (argument.samples > 1) argument.samples = static_cast<u32>(rows.size());
    if (argument.outputs.size() > 1) {
      const std::span<u32> kept = arena.array<u32>(rows.size());
      std::ranges::transform(rows, kept.begin(), [&](u32 row) { return argument.outputs[row]; });
      argument.outputs = kept;
    }
    argument.parts = parts_of(state, argument.outputs, arena);
  }
  return part;
}

}  // namespace primitiv::detail
