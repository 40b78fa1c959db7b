// Recording and evaluation. Nothing here recurses, so a graph may be as deep as memory allows.
#include "primitiv/graph/state.h"

#include "primitiv/base/log.h"
#include "primitiv/graph/batching/scheduler.h"
#include "primitiv/model/parameter_state.h"
#include "primitiv/model/state_snapshot.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

// A graph that reaches either is probably never cleared.
constexpr std::size_t MANY_OPERATIONS = 1 << 20, MANY_PASSES = 200;
constexpr std::uint32_t LEAST_TO_BATCH = 32;

static_assert(sizeof(GraphState::Operation) <= 32 && sizeof(GraphState::Output) <= 32);

// Neither has a destructor, since a global graph may die late.
std::mutex anchors_mutex;
GraphAnchor *idle_anchors = nullptr;

bool is_same_view(const Tensor &a, const Tensor &b) {
  return TensorInternals::value(a) == TensorInternals::value(b) &&
         TensorInternals::offset(a) == TensorInternals::offset(b) &&
         TensorInternals::strides(a) == TensorInternals::strides(b) &&
         TensorInternals::shape(a) == TensorInternals::shape(b);
}

[[noreturn]] void fail_for_memory(const char *name, std::size_t operations) {
  PRIMITIV_FAIL("{}: out of memory on the host, with {} operations in the graph", name, operations);
}

}  // namespace

const Tensor &Function::external_value(std::uint32_t result) const {
  PRIMITIV_FAIL("{}: result {} does not live outside the graph", name, result);
}

void check_devices(const char *name, std::span<const Tensor *const> arguments) {
  for (const Tensor *x : arguments) {
    PRIMITIV_REQUIRE(&x->device() == &arguments[0]->device(), "{}: the arguments must be on one device; use copy",
                     name);
  }
}

void record(const Signature &signature, NewFunction function, std::span<const Node *const> arguments, Graph *graph,
            std::span<Node> results) {
  GraphState &state =
      arguments.empty() ? GraphState::of(Graph::get_reference_or_default(graph)) : GraphState::of(*arguments[0]);
  state.add(signature, function, arguments, results);
}

Node record_parameter(Parameter &parameter, Graph &graph) { return GraphState::of(graph).add(parameter); }

GraphState::GraphState(Graph &owner) : graph(&owner) {
  const std::lock_guard lock(anchors_mutex);
  anchor_ = idle_anchors != nullptr ? std::exchange(idle_anchors, idle_anchors->next_idle) : new GraphAnchor;
  anchor_->state = this;
}

GraphState::~GraphState() {
  const std::lock_guard lock(anchors_mutex);
  ++anchor_->generation;
  anchor_->next_idle = std::exchange(idle_anchors, anchor_);
}

void GraphState::refuse(const Node &node, const char *caller) {
  PRIMITIV_REQUIRE(
      node.valid(), "Node: the node is invalid; {}",
      node.anchor_ == nullptr ? "it was default-built or moved from" : "its graph was cleared or destroyed");
  PRIMITIV_FAIL("{}: nodes of different graphs cannot be mixed", caller);
}

// If memory runs out, nothing names what was appended so far.
void GraphState::add(const Signature &signature, NewFunction function, std::span<const Node *const> arguments,
                     std::span<Node> results, std::span<const Placement> placements, bool has_gradient) try {
  const Batching &batching = signature.batching;
  Device &device = signature.device != nullptr ? *signature.device : output(*arguments[0]).device();
  TypeInference inference(signature.types);
  const Placement *placement = nullptr;
  bool is_of_samples = batching.is_by_sample(), reads_gradient = false;
  if (batching.id) arguments_.push_back(*batching.id);
  const auto first_argument = static_cast<u32>(arguments_.size()), output_count = static_cast<u32>(results.size());
  for (const Node *node : arguments) {
    u32 index = index_of(*node, signature.name);
    if (outputs[index].is_external) index = up_to_date(index);
    const Output &argument = outputs[index];
    PRIMITIV_REQUIRE(signature.device != nullptr || &argument.device() == &device,
                     "{}: the arguments must be on one device; use copy", signature.name);
    inference.add(argument.typing);
    is_of_samples &= argument.placement->may_be_batched;
    reads_gradient |= argument.has_gradient;
    if (placement == nullptr && argument.placement->is(signature.shape, device)) placement = argument.placement;
    arguments_.push_back(index);
  }
  has_gradient |= reads_gradient && (signature.keep & NO_GRADIENT) == 0;
  const u32 region = has_gradient ? open_region_ : NONE;
  const auto keep =
      static_cast<std::uint8_t>(has_gradient && region == NONE ? signature.keep : signature.keep & NO_GRADIENT);
  if (placement == nullptr) placement = &catalog_.placement(signature.shape, device);
  const Typing typing = inference.result(signature.name, device);

  const bool may_join_batch = is_of_samples && placement->may_be_batched;
  Function &kept = may_join_batch ? share(function, signature, std::span(arguments_).subspan(first_argument),
                                          Output(*placement, typing, 0, has_gradient), output_count, region)
                                  : catalog_.keep(function);
  kept.name = signature.name;
  kept.argument_count = static_cast<u32>(arguments.size());
  kept.output_count = output_count;
  kept.region = region;
  kept.kind = batching.kind;
  kept.shared = batching.shared;
  kept.draws = batching.draws;
  kept.has_id = batching.id.has_value();

  for (u32 i = 0; i < output_count; ++i) {
    if (!placements.empty()) placement = &catalog_.placement(placements[i].shape, *placements[i].device);
    outputs.emplace_back(*placement, typing, static_cast<u32>(operations.size()), has_gradient).uses += keep & KEEP_Y;
  }
  Operation &operation = append(kept, results);
  operation.first_argument = first_argument;
  operation.keep = keep;
  operation.may_join_batch = may_join_batch;
  operation.has_gradient = has_gradient;
  for (u32 i = 0; i < arguments.size(); ++i)
    outputs[arguments_[first_argument + i]].uses += 1 + keeps_argument(operation, i);
  waiting_samples_ += may_join_batch;
} catch (const std::bad_alloc &) {
  fail_for_memory(signature.name, operations.size());
}

Node GraphState::add(Parameter &parameter) try {
  const Tensor &value = std::as_const(parameter).value();
  ParameterSource &source = catalog_.source(parameter);
  if (source.placement == nullptr || !source.placement->is(TensorInternals::shape(value), value.device()))
    source.placement = &catalog_.placement(TensorInternals::shape(value), value.device());
  if (source.snapshot == NONE || !is_same_view(held_[source.snapshot].value, value)) {
    ParameterState::check("parameter", parameter);
    source.snapshot = take_snapshot(value, NONE);
  }
  const bool has_gradient = !parameter.frozen();
  Output &output = outputs.emplace_back(*source.placement, Typing{TensorInternals::value(value)->type, true},
                                        static_cast<u32>(operations.size()), has_gradient);
  output.is_parameter = output.is_external = true;
  output.held = source.snapshot;
  Node node;
  Operation &operation = append(source, {&node, 1});
  operation.is_parameter = operation.is_evaluated = true;
  operation.has_gradient = has_gradient;
  return node;
} catch (const std::bad_alloc &) {
  fail_for_memory("parameter", operations.size());
}

const Tensor &GraphState::present_value(const Output &output) const {
  const Operation &operation = operations[output.operation];
  const Tensor &value = operation.function->external_value(output.row);
  PRIMITIV_REQUIRE(output.placement->is(TensorInternals::shape(value), value.device()),
                   "{}: the value must keep the shape {} and the device that its node was made with, got {}",
                   operation.name(), output.shape().to_string(), value.shape().to_string());
  return value;
}

GraphState::u32 GraphState::take_snapshot(const Tensor &value, u32 latest) {
  if (latest != NONE && is_same_view(held_[latest].value, value)) return latest;
  held_.emplace_back(Tensor(value));
  return static_cast<u32>(held_.size() - 1);
}

GraphState::u32 GraphState::up_to_date(u32 index) {
  const Output &output = outputs[index];
  Function &source = *operations[output.operation].function;
  if (output.held != NONE && is_same_view(held_[output.held].value, source.external_value(output.row))) return index;
  const Tensor &value = present_value(output);
  Output fresh = output;
  fresh.uses = 0;
  fresh.held = source.snapshot = take_snapshot(value, source.snapshot);
  if (fresh.is_parameter) fresh.typing.type = TensorInternals::value(value)->type;
  outputs.emplace_back(fresh);
  return static_cast<u32>(outputs.size() - 1);
}

/// Operations share a function if they differ only in their ids and in arguments that are no parameters.
Function &GraphState::share(NewFunction function, const Signature &signature, std::span<const u32> arguments,
                            const Output &result, u32 output_count, u32 region) {
  const auto address = [](const void *object) { return std::uint64_t{reinterpret_cast<std::uintptr_t>(object)}; };
  // The low bits of an address are free for a small number.
  const auto typed = [&](const Output &output) {
    return address(output.placement) | static_cast<u32>(output.typing.type);
  };
  const auto settings = std::bit_cast<std::array<std::uint64_t, 3>>(signature.batching.settings);
  SmallVector<std::uint64_t, 16> description{address(&function.type()) | result.has_gradient,
                                             address(signature.name),
                                             typed(result),
                                             std::uint64_t{region} << 32 | output_count,
                                             settings[0],
                                             settings[1],
                                             settings[2]};
  for (const u32 index : arguments) {
    const Output &argument = outputs[index];
    description.push_back(typed(argument));
    if (!argument.is_parameter) continue;
    description.push_back(std::uint64_t{argument.held} << 1 | argument.has_gradient);
  }
  return catalog_.share(function, description);
}

inline GraphState::Operation &GraphState::append(Function &function, std::span<Node> results) {
  if (operations.size() == MANY_OPERATIONS) warn_of_growth();
  Operation &operation = operations.emplace_back(function, static_cast<u32>(outputs.size() - results.size()));
  for (u32 i = 0; i < results.size(); ++i) bind(results[i], operation.first_output + i);
  return operation;
}

void GraphState::bind(Node &node, u32 index) const {
  node.anchor_ = anchor_;
  node.generation_ = anchor_->generation.load(std::memory_order_relaxed);
  node.index_ = index;
}

void GraphState::warn_of_growth() {
  if (std::exchange(has_warned_, true)) return;
  PRIMITIV_LOG(WARN, "a graph has grown to {} operations over {} backward passes; call Graph::clear() at each step",
               operations.size(), growing_passes_);
}

void GraphState::count_pass() {
  if (std::exchange(size_at_pass_, operations.size()) < operations.size() && ++growing_passes_ == MANY_PASSES) {
    warn_of_growth();
  }
}

void GraphState::hold(Output &output, Tensor &&value) {
  if (output.held == NONE && first_free_ == NONE) {
    held_.emplace_back(std::move(value));
    output.held = static_cast<u32>(held_.size() - 1);
    return;
  }
  if (output.held == NONE) output.held = std::exchange(first_free_, held_[first_free_].next_free);
  held_[output.held].value = std::move(value);
}

void GraphState::let_go(Output &output) {
  if (output.is_external) return;  // An operation that is evaluated again must read the same snapshot.
  if (output.held != NONE) {
    Held &held = held_[output.held];
    held.value.invalidate();
    held.spent_uses = 0;
    held.next_free = std::exchange(first_free_, std::exchange(output.held, NONE));
  }
  if (output.holds_stack && --stacks_[output.stack].holders == 0) stacks_[output.stack].value.invalidate();
  output.holds_stack = false;
}

const Tensor &GraphState::slice_row(u32 index) {
  Output &output = outputs[index];
  hold(output, with_result_type(ops::slice(stacks_[output.stack].value, ops::BATCH, output.row, output.row + 1),
                                output.typing));
  return held_[output.held].value;
}

std::span<const Tensor> GraphState::saved_by(const Operation &operation) const {
  return operation.saved == NONE ? std::span<const Tensor>() : saved_[operation.saved];
}

GraphState::Tensors GraphState::argument_values(const Operation &operation) {
  Tensors values;
  const std::span<const u32> arguments = arguments_of(operation);
  const Tensor **next = values.room_for(arguments.size());
  for (const u32 index : arguments) *next++ = &value_of(index);
  values.end_at(next);
  return values;
}

bool GraphState::call_forward(u32 id, std::span<const Tensor *const> arguments, std::span<Tensor> results,
                              TensorList *saved) {
  const Operation &operation = operations[id];
  const Typing typing = outputs[operation.first_output].typing;
  Forward call{arguments, saved, typing.type, ids_of(operation)};
  const ops::RngReplay log(draws_, id);
  operation.function->forward(call, results);
  round_to_result_type(results, typing);
  return call.has_saved;
}

void GraphState::run_forward(u32 id) {
  Operation &operation = operations[id];
  const ops::Origin origin(operation.name());
  const Tensors arguments = argument_values(operation);
  Tensor single;
  TensorList several, saved;
  if (operation.output_count() != 1) several.resize(operation.output_count());
  const std::span<Tensor> results = operation.output_count() == 1 ? std::span(&single, 1) : several;
  const bool keeps_saved = operation.has_gradient && operation.region() == NONE;
  operation.saves = call_forward(id, arguments, results, keeps_saved ? &saved : nullptr);
  if (is_checking()) check_forward(id, arguments, results);
  if (!saved.empty()) {
    saved_.emplace_back(std::move(saved));
    operation.saved = static_cast<u32>(saved_.size() - 1);
  }
  for (u32 i = 0; i < results.size(); ++i) {
    Output &output = outputs[operation.first_output + i];
    if (output.uses > 0 && results[i].valid()) hold(output, std::move(results[i]));
  }
  finish(operation);
}

void GraphState::finish(Operation &operation) {
  operation.is_evaluated = true;
  if (operation.turn == NONE) operation.turn = turn_;
  waiting_samples_ -= operation.may_join_batch;
  operation.may_join_batch = false;
  for (const u32 index : arguments_of(operation)) release(index);
}

// In stages, whose cache misses overlap.
void GraphState::Prefetcher::fetch(u32 page) {
  is_fetched_[page] = true;
  const u32 first = page * PAGE, last = std::min<u32>(first + PAGE, state_.operations.size()) - 1;
  for (u32 id = first; id <= last; id += CACHE_LINE / sizeof(Operation)) prefetch(&state_.operations[id]);
  const u32 begin = state_.operations[first].first_output;
  const u32 end = std::min(state_.operations[last].first_output, begin + 2 * PAGE);
  for (u32 index = begin; index < end; index += CACHE_LINE / sizeof(Output)) prefetch(&state_.outputs[index]);
  for (u32 id = first; id <= last; ++id) {
    prefetch(state_.operations[id].function);
    prefetch(state_.arguments_.data() + state_.operations[id].first_argument);
  }
  SmallVector<const Tensor *, 2 * PAGE> values;
  for (u32 index = begin; index < end; ++index) {
    if (state_.outputs[index].held == NONE) continue;
    values.push_back(&state_.held_[state_.outputs[index].held].value);
    prefetch(values.back());
    prefetch(values.back() + 1);
  }
  for (const Tensor *x : values) prefetch(TensorInternals::value(*x).get());
}

template <typename IsDone, typename Visit>
void GraphState::walk(u32 last, const IsDone &is_done, const Visit &visit) {
  struct Stop {
    u32 id, next_argument, end;
  };
  const auto stop_at = [&](u32 id) {
    const Operation &operation = operations[id];
    return Stop{id, operation.first_argument, operation.first_argument + operation.argument_count()};
  };
  Prefetcher scout(*this, last);
  SmallVector<Stop, 64> path;
  for (Stop stop = stop_at(last);;) {
    if (stop.next_argument < stop.end) {
      const u32 source = outputs[arguments_[stop.next_argument++]].operation;
      if (is_done(source)) continue;
      scout.reach(source);
      path.push_back(std::exchange(stop, stop_at(source)));
      continue;
    }
    if (!is_done(stop.id)) visit(stop.id);
    if (path.empty()) return;
    stop = path.back();
    path.pop_back();
  }
}

// Random numbers are drawn in the order of the walk, as they are without batches.
void GraphState::evaluate_in_batches(u32 last) {
  std::unique_ptr<BatchScheduler> own =
      idle_agenda_ != nullptr ? std::move(idle_agenda_) : std::make_unique<BatchScheduler>(*this);
  BatchScheduler &agenda = *own;
  const auto is_done = [&](u32 id) { return operations[id].is_evaluated || agenda.has(id); };
  walk(last, is_done, [&](u32 id) {
    const Operation &operation = operations[id];
    if (operation.argument_count() == 0) return run_forward(id);
    if (operation.function->kind == Batching::Kind::IN_ORDER || operation.region() != NONE) {
      agenda.run();
      return run_forward(id);
    }
    if (operation.function->draws) {
      const ops::RngReplay log(draws_, id);
      ops::next_draw(outputs[operation.first_output].device());
    }
    agenda.add(id);
  });
  agenda.run();
  idle_agenda_ = std::move(own);
}

const Tensor &GraphState::evaluate(u32 index) {
  const auto is_evaluated = [&](u32 id) { return operations[id].is_evaluated; };
  const u32 last = outputs[index].operation;
  const auto result = [&]() -> const Tensor & {
    return outputs[index].is_external ? present_value(outputs[index]) : value_of(index);
  };
  if (is_evaluated(last)) return result();
  // The checkers follow single operations.
  if (waiting_samples_ >= LEAST_TO_BATCH && !is_checking() && !StateSnapshot::is_on()) {
    evaluate_in_batches(last);
  } else {
    walk(last, is_evaluated, [&](u32 id) { run_forward(id); });
  }
  return result();
}

RecycledVector<std::shared_ptr<Runtime>> GraphState::clear() {
  ++anchor_->generation;
  if (batches_.size() == 0) idle_agenda_.reset();
  operations.clear();
  outputs.clear();
  arguments_.clear();
  held_.clear();
  first_free_ = NONE;
  saved_.clear();
  draws_.clear();
  batches_.clear();
  batch_lists_.clear();
  stacks_.clear();
  turn_ = waiting_samples_ = 0;
  if (open_region_ != NONE) open_region_ = 0;
  growing_passes_ = size_at_pass_ = 0;
  return catalog_.clear();
}

}  // namespace primitiv::detail
