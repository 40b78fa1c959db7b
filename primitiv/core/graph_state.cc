// Recording and evaluation. Nothing here recurses, so a graph may be as deep as memory allows.
#include "primitiv/core/graph_state.h"

#include "primitiv/base/log.h"
#include "primitiv/core/access.h"
#include "primitiv/core/agenda.h"
#include "primitiv/core/parameter_state.h"
#include "primitiv/core/rehearsal.h"

namespace primitiv::detail {
namespace {

// A graph that reaches either is probably never cleared.
constexpr std::size_t MANY_OPERATIONS = 1 << 20, MANY_PASSES = 200;
constexpr std::size_t LEAST_TO_BATCH = 32;

bool is_same_view(const Tensor &a, const Tensor &b) {
  return Access::value(a) == Access::value(b) && Access::offset(a) == Access::offset(b) &&
         Access::strides(a) == Access::strides(b);
}

void warn_of_late_evaluation(const char *name) {
  static std::atomic<bool> has_warned = false;
  if (has_warned.exchange(true)) return;
  PRIMITIV_LOG(WARN,
               "{}: it was recorded before an update but is evaluated after it, so it reads the updated parameter; for "
               "the old value, call Graph::forward on it before the update",
               name);
}

}  // namespace

void check_devices(const char *name, std::span<const Tensor *const> arguments) {
  for (const Tensor *x : arguments) {
    PRIMITIV_REQUIRE(&x->device() == &arguments[0]->device(), "{}: the arguments must be on one device; use copy",
                     name);
  }
}

void record(const Signature &signature, std::unique_ptr<Function> function, std::span<const Node *const> arguments,
            Graph *graph, std::span<Node> results) {
  GraphState &state =
      arguments.empty() ? GraphState::of(Graph::get_reference_or_default(graph)) : GraphState::of(*arguments[0]);
  Device *device = signature.device != nullptr ? signature.device : GraphState::output(*arguments[0]).device;
  for (const Node *node : arguments) {
    PRIMITIV_REQUIRE(signature.device != nullptr || GraphState::output(*node).device == device,
                     "{}: the arguments must be on one device; use copy", signature.name);
  }
  function->batching = signature.batching;
  state.add({.name = signature.name, .function = std::move(function), .keep = signature.keep}, arguments,
            {&signature.shape, 1}, device, signature.types, results);
}

Node record_parameter(Parameter &parameter, Graph &graph) {
  const Shape shape = parameter.shape();
  Node node;
  GraphState::of(graph).add({.name = "parameter",
                             .function = nullptr,
                             .parameter = parameter,
                             .is_evaluated = true,
                             .has_gradient = !parameter.frozen()},
                            {}, {&shape, 1}, &parameter.device(),
                            TypeRule::exactly({ops::type_of(std::as_const(parameter).value()), true}), {&node, 1});
  return node;
}

GraphState &GraphState::of(const Node &node) {
  PRIMITIV_REQUIRE(
      node.valid(), "Node: the node is invalid; {}",
      node.state_ == nullptr ? "it was default-built or moved from" : "its graph was cleared or destroyed");
  return *node.state_;
}

GraphState::u32 GraphState::index_of(const Node &node, const char *caller) const {
  PRIMITIV_REQUIRE(&of(node) == this, "{}: nodes of different graphs cannot be mixed", caller);
  return node.index_;
}

bool GraphState::keeps_argument(const Operation &operation, u32 i) const {
  if (operation.region == NO_REGION) return (operation.keep & (KEEP_X0 << std::min(i, 3U))) != 0;
  return operations[outputs[arguments_of(operation)[i]].operation].region != operation.region;
}

void GraphState::add(Operation operation, std::span<const Node *const> arguments, std::span<const Shape> shapes,
                     Device *device, const TypeRule &types, std::span<Node> results) {
  TypeInference inference(types);
  operation.may_join_batch = !operation.is_parameter() && operation.function->batching.is_by_sample() &&
                             !shapes[0].has_batch() && shapes[0].size() <= LARGEST_SAMPLE;
  for (const Node *node : arguments) {
    const Output &argument = outputs[index_of(*node, operation.name)];
    inference.add(argument.typing);
    operation.may_join_batch &= !argument.shape.has_batch();
    operation.has_gradient |= operations[argument.operation].has_gradient && (operation.keep & NO_GRADIENT) == 0;
  }
  const Typing typing = inference.result(operation.name, *device);
  if (operation.has_gradient && !operation.is_parameter()) operation.region = open_region_;
  if (!operation.has_gradient || operation.region != NO_REGION) operation.keep &= NO_GRADIENT;
  operation.recorded_at = ParameterState::now();
  operation.first_argument = static_cast<u32>(arguments_.size());
  operation.argument_count = static_cast<u32>(arguments.size());
  operation.first_output = static_cast<u32>(outputs.size());
  operation.output_count = static_cast<u32>(results.size());
  try {
    if (std::ranges::none_of(devices_, [&](const auto &known) { return known.first == device; })) {
      devices_.emplace_back(device, Access::runtime(*device));
    }
    for (const Node *node : arguments) arguments_.push_back(node->index_);
    for (std::size_t i = 0; i < results.size(); ++i) {
      outputs.emplace_back(Output{shapes[shapes.size() > 1 ? i : 0], device, typing,
                                  static_cast<u32>(operations.size()), 1 + (operation.keep & KEEP_Y)});
    }
    operations.emplace_back(std::move(operation));
  } catch (const std::bad_alloc &) {
    // Nothing names what was appended so far.
    PRIMITIV_FAIL("{}: out of memory on the host, with {} operations in the graph", operation.name, operations.size());
  }
  const Operation &added = operations[operations.size() - 1];
  for (u32 i = 0; i < added.argument_count; ++i) outputs[arguments[i]->index_].uses += 1 + keeps_argument(added, i);
  for (u32 i = 0; i < added.output_count; ++i) {
    results[i].state_ = graph->state_;
    results[i].generation_ = generation;
    results[i].index_ = added.first_output + i;
  }
  waiting_samples_ += added.may_join_batch;
  if (operations.size() == MANY_OPERATIONS) warn_of_growth();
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

void GraphState::release(u32 index) {
  Output &output = outputs[index];
  if (--output.uses > 0) return;
  output.value.invalidate();
  if (std::exchange(output.holds_stack, false) && --stacks_[output.stack].holders == 0)
    stacks_[output.stack].value.invalidate();
}

const Tensor &GraphState::value_of(u32 index) const {
  const Output &output = outputs[index];
  if (output.value.valid()) return output.value;
  if (output.holds_stack) {
    output.value = ops::slice(stacks_[output.stack].value, ops::BATCH, output.row, output.row + 1);
    Access::set_weak(output.value, output.typing.is_weak);
    return output.value;
  }
  const Operation &operation = operations[output.operation];
  const Tensor *inner = operation.is_parameter() ? &std::as_const(*operation.parameter).value()
                                                 : operation.function->inner_value(index - operation.first_output);
  if (inner == nullptr) return output.value;
  PRIMITIV_REQUIRE(Access::shape(*inner) == output.shape && &inner->device() == output.device,
                   "{}: the value must keep the shape {} and the device that its node was made with, got {}",
                   operation.name, output.shape.to_string(), inner->shape().to_string());
  return *inner;
}

GraphState::Tensors GraphState::argument_values(const Operation &operation) const {
  Tensors values;
  for (u32 i = operation.first_argument; i < operation.first_argument + operation.argument_count; ++i) {
    const bool was_read =
        operation.is_evaluated && i < argument_readings_.size() && argument_readings_[i] != NO_READING;
    values.push_back(was_read ? &readings_[argument_readings_[i]] : &value_of(arguments_[i]));
  }
  return values;
}

void GraphState::check_lateness(const Operation &reader, u32 index) const {
  const Parameter *parameter = operations[outputs[index].operation].parameter.get();
  if (parameter != nullptr && ParameterState::is_updated_since(*parameter, reader.recorded_at)) {
    warn_of_late_evaluation(reader.name);
  }
}

void GraphState::note_readings(const Operation &operation, const Tensors &values) {
  for (u32 i = 0; i < operation.argument_count; ++i) {
    Output &output = outputs[arguments_of(operation)[i]];
    if (values[i] == &output.value) continue;
    check_lateness(operation, arguments_of(operation)[i]);
    if (!keeps_argument(operation, i)) continue;
    if (output.reading == NO_READING || !is_same_view(readings_[output.reading], *values[i])) {
      readings_.emplace_back(*values[i]);
      output.reading = static_cast<u32>(readings_.size() - 1);
    }
    if (argument_readings_.size() < arguments_.size()) argument_readings_.resize(arguments_.size(), NO_READING);
    argument_readings_[operation.first_argument + i] = output.reading;
  }
}

void GraphState::run_forward(u32 id) {
  Operation &operation = operations[id];
  const ops::Origin origin(operation.name);
  const Tensors arguments = argument_values(operation);
  note_readings(operation, arguments);
  Tensor single;
  std::vector<Tensor> several(operation.output_count == 1 ? 0 : operation.output_count);
  const std::span<Tensor> results = operation.output_count == 1 ? std::span(&single, 1) : several;
  operation.saved.clear();
  const Typing typing = outputs[operation.first_output].typing;
  const bool saves = operation.has_gradient && operation.region == NO_REGION;
  Forward call{{arguments.begin(), arguments.size()}, saves ? &operation.saved : nullptr, typing.type};
  const ops::DrawLog log(draws_, id);
  operation.function->forward(call, results);
  operation.saves = call.has_saved;
  settle(results, typing);
  if (is_checking()) check_forward(id, call, results);
  for (u32 i = 0; i < operation.output_count; ++i) {
    Output &output = outputs[operation.first_output + i];
    if (output.uses > 0) output.value = std::move(results[i]);
  }
  finish(operation);
}

void GraphState::finish(Operation &operation) {
  operation.is_evaluated = true;
  if (operation.turn == NONE) operation.turn = turn_;
  waiting_samples_ -= std::exchange(operation.may_join_batch, false);
  for (const u32 index : arguments_of(operation)) release(index);
}

template <typename IsDone, typename Visit>
void GraphState::walk(u32 last, const IsDone &is_done, const Visit &visit) {
  std::vector<std::pair<u32, u32>> path{{last, 0}};  // Each operation, and its next argument.
  while (!path.empty()) {
    const auto [id, next] = path.back();
    if (next < operations[id].argument_count) {
      ++path.back().second;
      const u32 source = outputs[arguments_of(operations[id])[next]].operation;
      if (!is_done(source)) path.emplace_back(source, 0);
      continue;
    }
    if (!is_done(id)) visit(id);
    path.pop_back();
  }
}

// Random numbers are drawn in the order of the walk, as they are without batches.
void GraphState::evaluate_in_batches(u32 last) {
  Agenda agenda(*this);
  const auto is_done = [&](u32 id) { return operations[id].is_evaluated || agenda.has(id); };
  walk(last, is_done, [&](u32 id) {
    const Operation &operation = operations[id];
    if (operation.argument_count == 0) return run_forward(id);
    const Batching &batching = operation.function->batching;
    if (batching.kind == Batching::Kind::IN_ORDER || operation.region != NO_REGION) {
      agenda.run();
      return run_forward(id);
    }
    if (batching.draws) {
      const ops::DrawLog log(draws_, id);
      ops::next_draw(*outputs[operation.first_output].device);
    }
    agenda.add(id);
  });
  agenda.run();
}

const Tensor &GraphState::evaluate(u32 index) {
  const auto is_evaluated = [&](u32 id) { return operations[id].is_evaluated; };
  const u32 last = outputs[index].operation;
  if (is_evaluated(last)) return value_of(index);
  // The checkers follow single operations.
  if (waiting_samples_ >= LEAST_TO_BATCH && !is_checking() && !Rehearsal::is_on() &&
      Access::runtime(*outputs[index].device)->backend().wants_batches()) {
    evaluate_in_batches(last);
  } else {
    walk(last, is_evaluated, [&](u32 id) { run_forward(id); });
  }
  return value_of(index);
}

std::vector<std::shared_ptr<Runtime>> GraphState::clear() {
  ++generation;
  operations.clear();
  outputs.clear();
  arguments_.clear();
  readings_.clear();
  draws_.clear();
  batches_.clear();
  stacks_.clear();
  turn_ = waiting_samples_ = 0;
  if (open_region_ != NO_REGION) open_region_ = 0;
  argument_readings_.clear();
  growing_passes_ = size_at_pass_ = 0;
  std::vector<std::shared_ptr<Runtime>> runtimes;
  for (const auto &[device, runtime] : std::exchange(devices_, {})) {
    if (auto alive = runtime.lock()) runtimes.push_back(std::move(alive));
  }
  return runtimes;
}

}  // namespace primitiv::detail
