#include "primitiv/graph/gradient_graph.h"

#include <set>
#include <variant>

#include "primitiv/autodiff/elementwise.h"
#include "primitiv/graph/backward_pass.h"
#include "primitiv/graph/derivative.h"
#include "primitiv/graph/evaluator.h"
#include "primitiv/graph/recording.h"
#include "primitiv/graph/values.h"

namespace primitiv::detail {
namespace {

constexpr const char *NAME = "grad";

/// Null unless the operation ran in a batch.
const Batch *batch_of(const GraphState &state, const Operation &operation) {
  const u32 stack = state.outputs[operation.first_output].stack;
  return stack != NONE ? &state.batches[state.stacks[stack].batch] : nullptr;
}

/// The operations from `earliest` on to which a gradient could flow back from operation `last`, in ascending order.
IndexList ancestors(const GraphState &state, u32 last, u32 earliest) {
  IndexList found;
  std::vector<bool> is_found(state.operations.size());
  for (std::vector<u32> open{last}; !open.empty();) {
    const u32 id = open.back();
    open.pop_back();
    const Operation &operation = state.operations[id];
    if (id < earliest || !operation.function->traits.is_differentiable || is_found[id]) continue;
    is_found[id] = true;
    found.push_back(id);
    for (const u32 index : state.arguments_of(operation)) open.push_back(state.outputs[index].operation);
    // A batch may have read an equivalent of its member's own argument, and sends the gradient there.
    if (const Batch *batch = batch_of(state, operation)) {
      for (const BatchArgument &argument : batch->arguments) {
        if (argument.outputs.size() == 1) open.push_back(state.outputs[argument.outputs[0]].operation);
      }
    }
  }
  std::ranges::sort(found);
  return found;
}

class GradientGraph {
 public:
  GradientGraph(GraphState &state, u32 y, const IndexList &xs) : state_(state), y_(y), xs_(xs.begin(), xs.end()) {
    find_path();
    if (!state.producer_of(y).is_evaluated) {
      retain_path();
      evaluate(state, y);
      find_path();
    }
    targets_.uses_batches = can_use_batches();
    backward_to_targets(state, y, targets_);
    if (depends_on_an_x(y)) terms_[variable_of(y)];
    for (auto id = path_.rbegin(); id != path_.rend(); ++id) record_derivative(*id);
  }

  Node gradient_of(u32 x) {
    const u32 index = record_total(x);
    ++state_.outputs[index].uses;
    Node node;
    NodeInternals::bind(node, state_, index);
    return node;
  }

 private:
  /// What has one gradient: a parameter with all its nodes, or else an output.
  using Variable = std::variant<Parameter *, u32>;

  Variable variable_of(u32 index) const {
    if (state_.outputs[index].is_parameter) return &state_.producer_of(index).parameter();
    return state_.original(index);
  }

  bool depends_on_an_x(u32 index) const {
    if (state_.outputs[index].is_parameter) return targets_.parameters.contains(&state_.producer_of(index).parameter());
    return targets_.outputs.contains(state_.original(index));
  }

  /// Where the backward pass leaves its gradient. Asking for it makes the output a target.
  Tensor &gradient_value(u32 index) {
    if (state_.outputs[index].is_parameter) return targets_.parameters[&state_.producer_of(index).parameter()];
    return targets_.outputs[state_.original(index)];
  }

  /// Finds the operations between the xs and y, and makes their outputs targets.
  void find_path() {
    u32 earliest = state_.outputs[y_].operation;
    for (const u32 x : xs_) {
      gradient_value(x);
      earliest = std::min(earliest, state_.outputs[x].is_parameter ? 0 : state_.outputs[x].operation);
    }
    path_.clear();
    for (const u32 id : ancestors(state_, state_.outputs[y_].operation, earliest)) {
      const Operation &operation = state_.operations[id];
      const auto depends = [&](u32 index) { return depends_on_an_x(index); };
      if (std::ranges::none_of(state_.arguments_of(operation), depends)) continue;
      path_.push_back(id);
      for (const u32 index : operation.outputs()) gradient_value(index);
    }
  }

  /// Operations that depend on no parameter keep nothing for a backward pass, unless they are told so before they
  /// run.
  void retain_path() {
    for (const u32 id : path_) {
      Operation &operation = state_.operations[id];
      if (operation.is_evaluated || operation.has_gradient || operation.is_retained) continue;
      operation.is_retained = true;
      add_backward_uses(state_, operation);
    }
  }

  /// A batch gives the gradients of equivalent arguments to one of them, which will not do if one is asked for itself.
  bool can_use_batches() const {
    const auto lacks_values = [&](u32 id) {
      const Batch *batch = batch_of(state_, state_.operations[id]);
      return batch != nullptr && !batch->is_retained;
    };
    const auto has_equivalents = [&](u32 x) -> bool { return state_.producer_of(x).has_equivalents; };
    return std::ranges::none_of(path_, lacks_values) && std::ranges::none_of(xs_, has_equivalents);
  }

  /// Appends the operation's Derivative, whose results are terms of the gradients of its arguments.
  void record_derivative(u32 id) {
    const Operation &operation = state_.operations[id];
    IndexList reached, gys;
    for (u32 i = 0; i < operation.output_count(); ++i) {
      if (!terms_.contains(variable_of(operation.first_output + i))) continue;
      reached.push_back(i);
      gys.push_back(record_total(operation.first_output + i));
    }
    if (reached.empty()) return;

    const IndexList xs(state_.arguments_of(operation).begin(), state_.arguments_of(operation).end());
    IndexList wanted;
    RecycledVector<ResultType> results;
    for (u32 i = 0; i < xs.size(); ++i) {
      if (!depends_on_an_x(xs[i])) continue;
      wanted.push_back(i);
      results.push_back({state_.outputs[xs[i]].placement, {}});
    }
    Derivative derivative(state_, id, wanted, std::move(reached));
    IndexList arguments = derivative.forward_arguments();
    arguments.insert(arguments.end(), gys.begin(), gys.end());
    const u32 first_term = record_as_evaluated(state_, operation.name(), std::move(derivative), arguments, results);
    for (u32 i = 0; i < wanted.size(); ++i) terms_[variable_of(xs[wanted[i]])].push_back(first_term + i);
  }

  /// The output that is the sum of all terms of a gradient, with the value that the backward pass has found for it.
  u32 record_total(u32 index) {
    const auto [total, is_new] = totals_.try_emplace(variable_of(index), NONE);
    if (!is_new) return total->second;
    const Output &output = state_.outputs[index];
    const Typing typing{output.is_parameter ? Type::F32 : autodiff::gradient_type(output.typing.type)};
    const IndexList &terms = terms_[variable_of(index)];
    const ResultType result{output.placement, typing};
    const bool is_one_term = terms.size() == 1 && typing.type == Type::F32;
    total->second =
        is_one_term ? terms[0] : record_as_evaluated(state_, NAME, FunctionOf(autodiff::AddAll{}), terms, {&result, 1});

    // The pass gives no gradient of its own to an addition inside a long sum, or to one of several equivalent outputs.
    // Those are computed if they are ever needed. An x that it has not reached has a gradient of zero.
    const bool is_asked_for = xs_.contains(index);
    const bool is_merged = targets_.uses_batches && index != y_ && state_.producer_of(index).has_equivalents;
    Tensor value = is_merged ? Tensor() : std::move(gradient_value(index));
    if (!value.valid() && (is_asked_for || terms.empty())) value = ops::constant(output.device(), output.shape(), 0);
    if (!value.valid()) return total->second;
    const ops::Origin origin(NAME);
    value = with_result_type(std::move(value), typing);
    if (!is_asked_for) mark_spent(value);
    store_value(state_, state_.outputs[total->second], std::move(value));
    return total->second;
  }

  GraphState &state_;
  const u32 y_;
  const std::set<u32> xs_;
  IndexList path_;  ///< Ascending.
  GradientTargets targets_;
  RecycledHashMap<Variable, IndexList> terms_;  ///< For each gradient that is not zero: the outputs that add up to it.
  RecycledHashMap<Variable, u32> totals_;
};

}  // namespace

std::vector<Node> record_gradients(const Node &y, const std::vector<Node> &xs) {
  GraphState &state = NodeInternals::state_of(y);
  IndexList indices;
  for (const Node &x : xs) indices.push_back(NodeInternals::index_in(state, x, NAME));
  GradientGraph graph(state, NodeInternals::index_in(state, y, NAME), indices);
  std::vector<Node> gradients;
  for (const u32 x : indices) gradients.push_back(graph.gradient_of(x));
  return gradients;
}

}  // namespace primitiv::detail
