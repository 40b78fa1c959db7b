// Recording, evaluation and differentiation. Nothing here recurses, so a graph may be as deep as memory allows.
#include "primitiv/core/graph_state.h"

#include <queue>
#include <unordered_map>

#include "primitiv/base/log.h"
#include "primitiv/core/access.h"
#include "primitiv/core/parameter_state.h"

namespace primitiv::detail {
namespace {

// A graph that reaches either is probably never cleared.
constexpr std::size_t MANY_OPERATIONS = 1 << 20, MANY_PASSES = 200;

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
  for (const Node *node : arguments) {
    const Output &argument = outputs[index_of(*node, operation.name)];
    inference.add(argument.typing);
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
  if (operations.size() == MANY_OPERATIONS) warn_of_growth();
}

void GraphState::warn_of_growth() {
  if (std::exchange(has_warned_, true)) return;
  PRIMITIV_LOG(WARN, "a graph has grown to {} operations over {} backward passes; call Graph::clear() at each step",
               operations.size(), growing_passes_);
}

void GraphState::release(u32 index) {
  if (--outputs[index].uses == 0) outputs[index].value.invalidate();
}

const Tensor &GraphState::value_of(u32 index) const {
  const Output &output = outputs[index];
  if (output.value.valid()) return output.value;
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

void GraphState::note_readings(const Operation &operation, const Tensors &values) {
  for (u32 i = 0; i < operation.argument_count; ++i) {
    Output &output = outputs[arguments_of(operation)[i]];
    if (values[i] == &output.value) continue;
    const Parameter *parameter = operations[output.operation].parameter.get();
    if (parameter != nullptr && ParameterState::is_updated_since(*parameter, operation.recorded_at)) {
      warn_of_late_evaluation(operation.name);
    }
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
  operation.is_evaluated = true;
  for (const u32 index : arguments_of(operation)) release(index);
}

const Tensor &GraphState::evaluate(u32 index) {
  if (operations[outputs[index].operation].is_evaluated) return value_of(index);
  std::vector<std::pair<u32, u32>> path{{outputs[index].operation, 0}};  // Each operation, and its next argument.
  while (!path.empty()) {
    Operation &operation = operations[path.back().first];
    if (!operation.is_evaluated && path.back().second < operation.argument_count) {
      path.emplace_back(outputs[arguments_of(operation)[path.back().second++]].operation, 0);
      continue;
    }
    if (!operation.is_evaluated) run_forward(path.back().first);
    path.pop_back();
  }
  return value_of(index);
}

// Tells the runtime which values the graph now holds only in case this backward function runs again.
void GraphState::spend(Operation &operation) {
  if (std::exchange(operation.is_differentiated, true)) return;
  const auto mark = [](const Tensor &x) {
    if (x.valid() && Access::value(x)->state == Value::State::PENDING) ++Access::value(x)->spent_owners;
  };
  const auto spend_use = [&](Output &output) {
    if (++output.spent_uses == output.uses) mark(output.value);
  };
  for (u32 i = 0; i < operation.argument_count; ++i) {
    if (keeps_argument(operation, i)) spend_use(outputs[arguments_of(operation)[i]]);
  }
  for (u32 i = 0; (operation.keep & KEEP_Y) != 0 && i < operation.output_count; ++i) {
    spend_use(outputs[operation.first_output + i]);
  }
  std::ranges::for_each(operation.saved, mark);
}

void GraphState::backward(u32 index) {
  evaluate(index);
  if (std::exchange(size_at_pass_, operations.size()) < operations.size() && ++growing_passes_ == MANY_PASSES) {
    warn_of_growth();
  }
  // All nodes of one parameter share a gradient, so that its terms from every time step are combined.
  // One dies as soon as it is taken, so that few are alive at once and they stay in the cache.
  using GradientPtr = std::unique_ptr<Gradient>;
  std::vector<GradientPtr> gradients = std::exchange(gradients_, {});
  gradients.resize(outputs.size());
  std::priority_queue<u32> reached;  // Operations, the latest first.
  std::unordered_map<Parameter *, GradientPtr> by_parameter;
  std::vector<Parameter *> parameters;
  const auto gradient_of = [&](u32 i) -> Gradient * {
    const Operation &producer = operations[outputs[i].operation];
    if (!producer.has_gradient) return nullptr;
    Parameter *parameter = producer.is_parameter() ? &*producer.parameter : nullptr;
    GradientPtr &gradient = parameter != nullptr ? by_parameter[parameter] : gradients[i];
    if (parameter != nullptr) value_of(i);
    if (gradient == nullptr) {
      const Type type = parameter != nullptr ? Type::F32 : outputs[i].typing.type;
      gradient = std::make_unique<Gradient>(outputs[i].shape, *outputs[i].device, type);
      parameter != nullptr ? parameters.push_back(parameter) : reached.push(outputs[i].operation);
    }
    return gradient.get();
  };
  if (Gradient *seed = gradient_of(index)) {
    seed->add(ops::constant(*outputs[index].device, outputs[index].shape, 1));
  } else if (!std::exchange(has_warned_of_no_parameter_, true)) {
    PRIMITIV_LOG(WARN,
                 "backward: no gradient reaches a trainable parameter, since all are frozen or none is used as a Node; "
                 "for the gradient of an input, call functions::grad");
  }

  std::vector<Tensor> result_gradients;
  Replay again;
  while (!reached.empty()) {
    const u32 id = reached.top();
    while (!reached.empty() && reached.top() == id) reached.pop();
    Operation &operation = operations[id];
    const auto own = std::span(gradients).subspan(operation.first_output, operation.output_count);
    const auto is_reached = [](const GradientPtr &gradient) { return gradient != nullptr && !gradient->empty(); };
    if (std::ranges::none_of(own, is_reached)) {
      std::ranges::fill(own, nullptr);
      continue;
    }
    const ops::Origin origin(operation.name);
    Tensors results;
    result_gradients.clear();
    for (u32 i = 0; i < operation.output_count; ++i) {
      results.push_back(&value_of(operation.first_output + i));
      result_gradients.push_back(is_reached(own[i]) ? own[i]->take() : Tensor());
      own[i].reset();
    }
    Tensors arguments = argument_values(operation);
    const bool is_replayed = operation.region != NO_REGION;
    if (is_replayed) {
      if (again.region != operation.region) again = replay(id, *std::ranges::find_if(result_gradients, &Tensor::valid));
      for (u32 i = 0; i < operation.output_count; ++i) results[i] = &again.values[operation.first_output + i];
      for (u32 i = 0; i < operation.argument_count; ++i) {
        if (const auto found = again.values.find(arguments_of(operation)[i]); found != again.values.end())
          arguments[i] = &found->second;
      }
    }
    SmallVector<Gradient *, 4> targets;
    for (const u32 argument : arguments_of(operation)) targets.push_back(gradient_of(argument));
    Backward call{{arguments.begin(), arguments.size()},
                  {results.begin(), results.size()},
                  result_gradients,
                  is_replayed ? again.saved[id] : operation.saved,
                  {targets.begin(), targets.size()}};
    operation.function->backward(call);
    if (is_checking()) check_backward(id, call);
    spend(operation);
  }
  gradients_ = std::move(gradients);

  const ops::Origin origin("gradient");
  std::vector<Tensor> totals;
  for (Parameter *parameter : parameters) {
    const Tensor &before = parameter->gradient(), added = by_parameter[parameter]->take();
    totals.push_back(ops::is_constant(before, 0) ? ops::cast(added, Type::F32) : ops::add(before, added));
  }
  for (std::size_t i = 0; i < parameters.size(); ++i) parameters[i]->gradient() = std::move(totals[i]);
}

std::vector<std::shared_ptr<Runtime>> GraphState::clear() {
  ++generation;
  operations.clear();
  outputs.clear();
  arguments_.clear();
  readings_.clear();
  draws_.clear();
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
