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
constexpr std::uint32_t LEAST_TO_BATCH = 32, LOOK_AHEAD = 32;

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

[[noreturn]] void fail_for_memory(const char *name, std::size_t operations) {
  PRIMITIV_FAIL("{}: out of memory on the host, with {} operations in the graph", name, operations);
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
  state.add(signature, std::move(function), arguments, results);
}

Node record_parameter(Parameter &parameter, Graph &graph) { return GraphState::of(graph).add(parameter); }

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
  if (operation.region == NONE) return (operation.keep & (KEEP_X0 << std::min(i, 3U))) != 0;
  return operations[outputs[arguments_of(operation)[i]].operation].region != operation.region;
}

void GraphState::add(const Signature &signature, std::unique_ptr<Function> function,
                     std::span<const Node *const> arguments, std::span<Node> results, std::span<const Form> forms,
                     bool has_gradient) try {
  Operation operation{.first_argument = static_cast<u32>(arguments_.size()),
                      .argument_count = static_cast<u32>(arguments.size()),
                      .output_count = static_cast<u32>(results.size()),
                      .id = signature.batching.id.value_or(0),
                      .keep = static_cast<std::uint8_t>(signature.keep),
                      .has_gradient = has_gradient};
  Device &device = signature.device != nullptr ? *signature.device : output(*arguments[0]).device();
  TypeInference inference(signature.types);
  const Form *form = nullptr;
  bool is_of_samples = signature.batching.is_by_sample();
  for (const Node *node : arguments) {
    const Output &argument = outputs[index_of(*node, signature.name)];
    PRIMITIV_REQUIRE(signature.device != nullptr || &argument.device() == &device,
                     "{}: the arguments must be on one device; use copy", signature.name);
    inference.add(argument.typing);
    is_of_samples &= argument.form->may_be_batched;
    if (&argument.device() == &device && argument.shape() == signature.shape) form = argument.form;
    operation.has_gradient |= operations[argument.operation].has_gradient && (signature.keep & NO_GRADIENT) == 0;
  }
  if (operation.has_gradient) operation.region = open_region_;
  if (!operation.has_gradient || operation.region != NONE) operation.keep &= NO_GRADIENT;
  Output result{form != nullptr ? form : &catalog_.form(signature.shape, device),
                inference.result(signature.name, device), static_cast<u32>(operations.size()),
                1 + (operation.keep & KEEP_Y)};

  // If memory runs out, nothing names what was appended so far.
  for (const Node *node : arguments) arguments_.push_back(node->index_);
  function->name = signature.name;
  function->batching = signature.batching;
  operation.may_join_batch = is_of_samples && result.form->may_be_batched;
  operation.function =
      operation.may_join_batch ? &share(std::move(function), operation, result) : &catalog_.keep(std::move(function));
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!forms.empty()) result.form = &catalog_.form(forms[i].shape, *forms[i].device);
    outputs.emplace_back(result);
  }
  append(operation, results);
} catch (const std::bad_alloc &) {
  fail_for_memory(signature.name, operations.size());
}

Node GraphState::add(Parameter &parameter) try {
  const Tensor &value = std::as_const(parameter).value();
  const Operation operation{.function = &catalog_.source(parameter),
                            .output_count = 1,
                            .is_parameter = true,
                            .is_evaluated = true,
                            .has_gradient = !parameter.frozen()};
  outputs.emplace_back(Output{&catalog_.form(Access::shape(value), value.device()),
                              {ops::type_of(value), true},
                              static_cast<u32>(operations.size()),
                              1});
  Node node;
  append(operation, {&node, 1});
  return node;
} catch (const std::bad_alloc &) {
  fail_for_memory("parameter", operations.size());
}

/// Operations share a function if they differ only in their ids and in arguments that are no parameters.
Function &GraphState::share(std::unique_ptr<Function> function, const Operation &operation, const Output &result) {
  const auto address = [](const void *object) { return std::uint64_t{reinterpret_cast<std::uintptr_t>(object)}; };
  // The low bits of an address are free for a small number.
  const auto typed = [&](const Output &output) { return address(output.form) | static_cast<u32>(output.typing.type); };
  const Function &given = *function;
  const auto settings = std::bit_cast<std::array<std::uint64_t, 3>>(given.batching.settings);
  description_.assign({address(&typeid(given)) | operation.has_gradient, address(given.name), typed(result),
                       operation.output_count, settings[0], settings[1], settings[2]});
  for (const u32 index : arguments_of(operation)) {
    description_.push_back(typed(outputs[index]));
    const Operation &source = operations[outputs[index].operation];
    if (source.is_parameter) description_.push_back(address(source.function) | source.has_gradient);
  }
  return catalog_.share(std::move(function), description_);
}

/// Its outputs are the last ones.
void GraphState::append(const Operation &operation, std::span<Node> results) {
  Operation &added = operations.emplace_back(operation);
  added.first_output = static_cast<u32>(outputs.size() - results.size());
  added.recorded_at = ParameterState::now();
  for (u32 i = 0; i < added.argument_count; ++i) outputs[arguments_of(added)[i]].uses += 1 + keeps_argument(added, i);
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

void GraphState::hold(Output &output, Tensor value) {
  if (output.value == nullptr && free_values_.empty()) {
    if (free_values_.capacity() == values_.size()) free_values_.reserve(2 * values_.size() + 1);
    output.value = &values_.emplace_back();
  } else if (output.value == nullptr) {
    output.value = free_values_.back();
    free_values_.pop_back();
  }
  *output.value = std::move(value);
}

void GraphState::release(u32 index) {
  Output &output = outputs[index];
  if (--output.uses > 0) return;
  if (output.value != nullptr) {
    output.value->invalidate();
    free_values_.push_back(std::exchange(output.value, nullptr));
  }
  if (std::exchange(output.holds_stack, false) && --stacks_[output.stack].holders == 0)
    stacks_[output.stack].value.invalidate();
}

const Tensor &GraphState::find_value(u32 index) {
  Output &output = outputs[index];
  if (output.holds_stack) {
    hold(output,
         settled(ops::slice(stacks_[output.stack].value, ops::BATCH, output.row, output.row + 1), output.typing));
    return *output.value;
  }
  const Operation &operation = operations[output.operation];
  const Tensor *inner = operation.function->inner_value(index - operation.first_output);
  if (inner == nullptr) return absent_;
  PRIMITIV_REQUIRE(Access::shape(*inner) == output.shape() && &inner->device() == &output.device(),
                   "{}: the value must keep the shape {} and the device that its node was made with, got {}",
                   operation.name(), output.shape().to_string(), inner->shape().to_string());
  return *inner;
}

std::span<const Tensor> GraphState::saved_by(const Operation &operation) const {
  return operation.saved == NONE ? std::span<const Tensor>() : saved_[operation.saved];
}

GraphState::Tensors GraphState::argument_values(const Operation &operation) {
  Tensors values;
  for (u32 i = operation.first_argument; i < operation.first_argument + operation.argument_count; ++i) {
    const bool was_read = operation.is_evaluated && i < argument_readings_.size() && argument_readings_[i] != NONE;
    values.push_back(was_read ? &readings_[argument_readings_[i]] : &value_of(arguments_[i]));
  }
  return values;
}

void GraphState::check_lateness(const Operation &reader, u32 index) const {
  const Parameter *parameter = operations[outputs[index].operation].parameter();
  if (parameter != nullptr && ParameterState::is_updated_since(*parameter, reader.recorded_at)) {
    warn_of_late_evaluation(reader.name());
  }
}

void GraphState::note_readings(const Operation &operation, const Tensors &values) {
  for (u32 i = 0; i < operation.argument_count; ++i) {
    Output &output = outputs[arguments_of(operation)[i]];
    if (values[i] == output.value) continue;
    check_lateness(operation, arguments_of(operation)[i]);
    if (!keeps_argument(operation, i)) continue;
    if (output.reading == NONE || !is_same_view(readings_[output.reading], *values[i])) {
      readings_.emplace_back(*values[i]);
      output.reading = static_cast<u32>(readings_.size() - 1);
    }
    if (argument_readings_.size() < arguments_.size()) argument_readings_.resize(arguments_.size(), NONE);
    argument_readings_[operation.first_argument + i] = output.reading;
  }
}

bool GraphState::call_forward(u32 id, std::span<const Tensor *const> arguments, std::span<Tensor> results,
                              TensorList *saved) {
  const Operation &operation = operations[id];
  const Typing typing = outputs[operation.first_output].typing;
  Forward call{arguments, saved, typing.type, {&operation.id, operation.function->batching.id ? 1U : 0U}};
  const ops::DrawLog log(draws_, id);
  operation.function->forward(call, results);
  settle(results, typing);
  return call.has_saved;
}

void GraphState::run_forward(u32 id) {
  Operation &operation = operations[id];
  const ops::Origin origin(operation.name());
  const Tensors arguments = argument_values(operation);
  note_readings(operation, arguments);
  Tensor single;
  TensorList several(operation.output_count == 1 ? 0 : operation.output_count), saved;
  const std::span<Tensor> results = operation.output_count == 1 ? std::span(&single, 1) : several;
  const bool keeps_saved = operation.has_gradient && operation.region == NONE;
  operation.saves = call_forward(id, arguments, results, keeps_saved ? &saved : nullptr);
  if (is_checking()) check_forward(id, arguments, results);
  if (!saved.empty()) {
    saved_.emplace_back(std::move(saved));
    operation.saved = static_cast<u32>(saved_.size() - 1);
  }
  for (u32 i = 0; i < operation.output_count; ++i) {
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

template <typename IsDone, typename Visit>
void GraphState::walk(u32 last, const IsDone &is_done, const Visit &visit) {
  std::vector<std::pair<u32, u32>> path{{last, 0}};  // Each operation, and its next argument.
  while (!path.empty()) {
    const auto [id, next] = path.back();
    if (next < operations[id].argument_count) {
      ++path.back().second;
      const u32 source = outputs[arguments_of(operations[id])[next]].operation;
      if (is_done(source)) continue;
      path.emplace_back(source, 0);
      // The walk goes against the order of memory, in steps that no processor foresees.
      __builtin_prefetch(&operations[source - std::min(source, LOOK_AHEAD)]);
      __builtin_prefetch(
          &outputs[operations[source].first_output - std::min(operations[source].first_output, LOOK_AHEAD)]);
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
    if (batching.kind == Batching::Kind::IN_ORDER || operation.region != NONE) {
      agenda.run();
      return run_forward(id);
    }
    if (batching.draws) {
      const ops::DrawLog log(draws_, id);
      ops::next_draw(outputs[operation.first_output].device());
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
  if (waiting_samples_ >= LEAST_TO_BATCH && !is_checking() && !Rehearsal::is_on()) {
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
  values_.clear();
  free_values_.clear();
  saved_.clear();
  readings_.clear();
  draws_.clear();
  batches_.clear();
  stacks_.clear();
  turn_ = waiting_samples_ = 0;
  if (open_region_ != NONE) open_region_ = 0;
  argument_readings_.clear();
  growing_passes_ = size_at_pass_ = 0;
  return catalog_.clear();
}

}  // namespace primitiv::detail
