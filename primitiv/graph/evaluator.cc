#include "primitiv/graph/evaluator.h"

#include "primitiv/graph/batching/scheduler.h"
#include "primitiv/graph/forward.h"
#include "primitiv/graph/nan_checks.h"
#include "primitiv/graph/prefetcher.h"
#include "primitiv/graph/values.h"

namespace primitiv::detail {
namespace {

/// With fewer operations that could join a batch, the scheduler would cost more than it saves.
constexpr u32 LEAST_TO_BATCH = 32;

/// Visits operation `last` and those that it needs, depth first and each after its arguments. It does not recurse, so a
/// graph may be as deep as memory allows.
template <typename IsDone, typename Visit>
void visit_in_post_order(const GraphState &state, u32 last, const IsDone &is_done, const Visit &visit) {
  struct Frame {
    u32 id, next_argument, end;
  };
  const auto frame_of = [&](u32 id) {
    const Operation &operation = state.operations[id];
    return Frame{id, operation.first_argument, operation.first_argument + operation.argument_count()};
  };
  Prefetcher prefetcher(state, last);
  SmallVector<Frame, 64> callers;
  for (Frame frame = frame_of(last);;) {
    if (frame.next_argument < frame.end) {
      const u32 producer = state.outputs[state.arguments[frame.next_argument++]].operation;
      if (is_done(producer)) continue;
      prefetcher.visit(producer);
      callers.push_back(std::exchange(frame, frame_of(producer)));
      continue;
    }
    if (!is_done(frame.id)) visit(frame.id);
    if (callers.empty()) return;
    frame = callers.back();
    callers.pop_back();
  }
}

void evaluate_in_order(GraphState &state, u32 last) {
  const auto is_evaluated = [&](u32 id) -> bool { return state.operations[id].is_evaluated; };
  visit_in_post_order(state, last, is_evaluated, [&](u32 id) { run_operation(state, id); });
}

// Random draws are made in the order of the visits, so batching does not change them.
void evaluate_in_batches(GraphState &state, u32 last) {
  // An Operator may evaluate other nodes meanwhile, and must not find this scheduler.
  std::shared_ptr<BatchScheduler> scheduler = std::move(state.idle_scheduler);
  if (scheduler == nullptr) scheduler = std::make_shared<BatchScheduler>(state);

  const auto is_done = [&](u32 id) { return state.operations[id].is_evaluated || scheduler->has(id); };
  visit_in_post_order(state, last, is_done, [&](u32 id) {
    const Operation &operation = state.operations[id];
    const autodiff::Traits &traits = operation.function->traits;
    if (operation.argument_count() == 0) return run_operation(state, id);
    if (traits.batching == autodiff::Batching::IN_ORDER || operation.region() != NONE) {
      scheduler->run();
      return run_operation(state, id);
    }
    if (traits.draws_once) {
      const ops::RngReplay replay(state.draws, id);
      ops::next_draw(state.outputs[operation.first_output].device());
    }
    scheduler->add(id);
  });
  scheduler->run();
  state.idle_scheduler = std::move(scheduler);
}

}  // namespace

const Tensor &evaluate(GraphState &state, u32 index) {
  const Output &output = state.outputs[index];
  if (!state.operations[output.operation].is_evaluated) {
    // The checking mode names the single operation that made a NaN.
    const bool batches = state.batchable_count >= LEAST_TO_BATCH && !is_checking() && may_take_fast_path();
    batches ? evaluate_in_batches(state, output.operation) : evaluate_in_order(state, output.operation);
  }
  return output.is_external ? present_value(state, output) : value_of(state, index);
}

}  // namespace primitiv::detail
