#include "primitiv/graph/recording.h"

#include "primitiv/graph/values.h"
#include "primitiv/model/parameter_state.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

/// A graph of this size is probably never cleared.
constexpr std::size_t MANY_OPERATIONS = 1 << 20;

[[noreturn]] void fail_for_memory(const GraphState &state, const char *name) {
  PRIMITIV_FAIL("{}: out of memory on the host, with {} operations in the graph", name, state.operations.size());
}

u32 next_operation(const GraphState &state) { return static_cast<u32>(state.operations.size()); }

/// The operation's outputs must be the last ones of the graph.
Operation &append_operation(GraphState &state, Function &function) {
  if (state.operations.size() == MANY_OPERATIONS) state.warn_of_growth();
  return state.operations.emplace_back(function, static_cast<u32>(state.outputs.size()) - function.output_count);
}

bool is_snapshot_of(const GraphState &state, u32 stored, const Tensor &value) {
  return stored != NONE && TensorInternals::is_same_view(state.stored[stored].value, value);
}

/// Stores an external value until `clear`, unless its source's latest snapshot is the same. Returns where it is.
u32 take_snapshot(GraphState &state, Function &source, const Tensor &value) {
  if (!is_snapshot_of(state, source.latest_snapshot, value)) {
    state.stored.emplace_back(Tensor(value));
    source.latest_snapshot = static_cast<u32>(state.stored.size() - 1);
  }
  return source.latest_snapshot;
}

/// The external output `index` if its snapshot is up to date. Otherwise a new output of the same operation that is.
u32 up_to_date(GraphState &state, u32 index) {
  const Output &output = state.outputs[index];
  Function &source = *state.operations[output.operation].function;
  if (is_snapshot_of(state, output.stored, source.external_value(output.row))) return index;
  const Tensor &value = present_value(state, output);
  Output fresh = output;
  fresh.uses = 0;
  fresh.stored = take_snapshot(state, source, value);
  if (fresh.is_parameter) fresh.typing.type = ops::type_of(value);
  state.outputs.emplace_back(fresh);
  return static_cast<u32>(state.outputs.size() - 1);
}

/// The one Function of all operations that may join a batch with this one. They have the same kind, name and
/// attributes, arguments of the same shapes and types, and the same snapshots of the same parameters.
Function &shared_function(GraphState &state, NewFunction new_function, std::span<const u32> arguments,
                          const Output &result) {
  const auto address = [](const void *object) { return std::uint64_t{reinterpret_cast<std::uintptr_t>(object)}; };
  // The low bits of an address are 0, which leaves room for a small number.
  const auto placement_and_type = [&](const Output &output) {
    return address(output.placement) | static_cast<u32>(output.typing.type);
  };
  const Function &function = new_function.get();
  autodiff::AttributeKey key{address(&typeid(function)) | result.has_gradient, address(function.name),
                             placement_and_type(result), std::uint64_t{function.region} << 32 | function.output_count};
  function.append_attributes(key);
  for (const u32 index : arguments) {
    const Output &argument = state.outputs[index];
    key.push_back(placement_and_type(argument));
    if (argument.is_parameter) key.push_back(std::uint64_t{argument.stored} << 1 | argument.has_gradient);
  }
  return state.interned.share(new_function, key);
}

/// What an operation takes over from its arguments.
struct ArgumentSummary {
  TypeInference types;
  bool are_samples = true;  ///< Each may be a sample of a batch.
  bool have_gradient = false;
  const Placement *like_result = nullptr;  ///< That of an argument with the result's shape, which saves a look-up.
};

/// Checks the arguments, and appends their outputs to the graph's list.
ArgumentSummary append_arguments(GraphState &state, const Signature &signature, const Device &device,
                                 std::span<const Node *const> arguments) {
  ArgumentSummary summary{TypeInference(signature.types)};
  for (const Node *node : arguments) {
    u32 index = NodeInternals::index_in(state, *node, signature.name);
    if (state.outputs[index].is_external) index = up_to_date(state, index);
    const Output &argument = state.outputs[index];
    PRIMITIV_REQUIRE(signature.device != nullptr || &argument.device() == &device,
                     "{}: the arguments must be on one device; use copy", signature.name);
    summary.types.add(argument.typing);
    summary.are_samples &= argument.placement->may_be_batched;
    summary.have_gradient |= argument.has_gradient;
    if (summary.like_result == nullptr && argument.placement->is(signature.shape, device)) {
      summary.like_result = argument.placement;
    }
    state.arguments.push_back(index);
  }
  return summary;
}

}  // namespace

// The operation is appended last. So if memory runs out, nothing refers to what has been appended by then.
void record(GraphState &state, const Signature &signature, NewFunction new_function,
            std::span<const Node *const> arguments, std::span<Node> results, std::span<const Shape> shapes) try {
  Function &given = new_function.get();
  const autodiff::Traits traits = given.traits;
  Device &device = signature.device != nullptr ? *signature.device : NodeInternals::output_of(*arguments[0]).device();
  if (traits.has_id) state.arguments.push_back(traits.id);
  const auto first_argument = static_cast<u32>(state.arguments.size());
  const ArgumentSummary summary = append_arguments(state, signature, device, arguments);

  const bool has_gradient = (summary.have_gradient && traits.is_differentiable) || traits.has_trainable_state;
  const Placement &placement =
      summary.like_result != nullptr ? *summary.like_result : state.interned.placement(signature.shape, device);
  Output result(placement, summary.types.result(signature.name, device), next_operation(state), has_gradient);

  given.name = signature.name;
  given.argument_count = static_cast<u32>(arguments.size());
  given.output_count = static_cast<u32>(results.size());
  given.region = has_gradient ? state.open_region : NONE;
  const bool is_retained = has_gradient && given.region == NONE;
  const bool may_join_batch = traits.keeps_samples_apart() && summary.are_samples && placement.may_be_batched;
  const std::span<const u32> indices = std::span(state.arguments).subspan(first_argument);
  Function &function =
      may_join_batch ? shared_function(state, new_function, indices, result) : state.interned.keep(new_function);

  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!shapes.empty()) result.placement = &state.interned.placement(shapes[i], device);
    state.outputs.emplace_back(result);
  }
  Operation &operation = append_operation(state, function);
  operation.first_argument = first_argument;
  operation.has_gradient = has_gradient;
  operation.is_retained = is_retained;
  operation.may_join_batch = may_join_batch;
  if (may_join_batch) state.batchable_count += function.batchable_calls();

  for (u32 i = 0; i < results.size(); ++i) NodeInternals::bind(results[i], state, operation.first_output + i);
  for (const u32 index : indices) ++state.outputs[index].uses;
  if (has_gradient && (traits.keep != autodiff::KEEP_NONE || !is_retained)) add_backward_uses(state, operation);
} catch (const std::bad_alloc &) {
  fail_for_memory(state, signature.name);
}

Node record_parameter(GraphState &state, Parameter &parameter) try {
  const Tensor &value = std::as_const(parameter).value();
  ParameterSource &source = state.interned.source(parameter);
  if (!is_snapshot_of(state, source.latest_snapshot, value)) {
    ParameterState::check("parameter", parameter);
    source.placement = &state.interned.placement(TensorInternals::shape(value), value.device());
    take_snapshot(state, source, value);
  }
  const bool has_gradient = !parameter.frozen();
  const Typing typing{TensorInternals::value(value)->type, true};
  Output &output = state.outputs.emplace_back(*source.placement, typing, next_operation(state), has_gradient);
  output.is_parameter = output.is_external = true;
  output.stored = source.latest_snapshot;

  Operation &operation = append_operation(state, source);
  operation.is_parameter = operation.is_evaluated = true;
  operation.has_gradient = has_gradient;
  Node node;
  NodeInternals::bind(node, state, operation.first_output);
  return node;
} catch (const std::bad_alloc &) {
  fail_for_memory(state, "parameter");
}

u32 record_as_evaluated(GraphState &state, const char *name, NewFunction new_function, std::span<const u32> arguments,
                        std::span<const ResultType> results) {
  Function &function = state.interned.keep(new_function);
  function.name = name;
  function.argument_count = static_cast<u32>(arguments.size());
  function.output_count = static_cast<u32>(results.size());
  const auto first_argument = static_cast<u32>(state.arguments.size());
  state.arguments.insert(state.arguments.end(), arguments.begin(), arguments.end());

  const bool has_gradient =
      std::ranges::any_of(arguments, [&](u32 index) -> bool { return state.outputs[index].has_gradient; });
  for (const auto &[placement, typing] : results) {
    state.outputs.emplace_back(*placement, typing, next_operation(state), has_gradient);
  }
  Operation &operation = append_operation(state, function);
  operation.first_argument = first_argument;
  operation.has_gradient = has_gradient;
  operation.is_evaluated = true;
  operation.stage = state.stage;
  return operation.first_output;
}

}  // namespace primitiv::detail
