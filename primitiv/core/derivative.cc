// Backward functions as operations of the graph, from which `functions::grad` builds a gradient.
#include <unordered_set>

#include "primitiv/core/access.h"
#include "primitiv/core/graph_state.h"
#include "primitiv/core/trace.h"

namespace primitiv::detail {

/// Takes an operation's arguments, its results, and the gradients of those results that have one. Gives the gradients
/// of the wanted arguments.
class GraphState::Derivative final : public Function {
 public:
  Derivative(GraphState &state, u32 id, std::vector<u32> wanted, std::vector<u32> reached)
      : state_(state), id_(id), wanted_(std::move(wanted)), reached_(std::move(reached)) {}

  void forward(Forward &call, std::span<Tensor> results) const override {
    const Operation &operation = state_.operations[id_];
    const auto xs = call.arguments.first(operation.argument_count());
    const auto ys = call.arguments.subspan(xs.size(), operation.output_count());
    std::vector<Tensor> gys(ys.size());
    for (std::size_t i = 0; i < reached_.size(); ++i) {
      // A derivative gives a constant 0 for an argument that it does not read. That is no gradient at all, and must not
      // meet a slope that may be infinite.
      const Tensor &gy = call.x(xs.size() + ys.size() + i);
      if (!ops::is_constant(gy, 0)) gys[reached_[i]] = gy;
    }

    std::vector<Gradient> gxs;
    gxs.reserve(wanted_.size());
    std::vector<Gradient *> targets(xs.size());
    for (const u32 i : wanted_) targets[i] = &gxs.emplace_back(xs[i]->shape(), xs[i]->device());
    if (std::ranges::any_of(gys, &Tensor::valid)) {
      const TensorList saved = by_products(xs);
      Backward inner{xs, ys, gys, saved, targets};
      operation.function->backward(inner);
    }
    std::ranges::transform(gxs, results.begin(), &Gradient::take);
  }

  void backward(Backward &call) const override {
    Trace trace;
    std::vector<Tensor> inputs(call.arguments.size()), results(wanted_.size());
    std::vector<const Tensor *> arguments;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = call.wants(i) ? trace.input(call.x(i)) : call.x(i);
      arguments.push_back(&inputs[i]);
    }
    Forward again{arguments};
    forward(again, results);
    const std::vector<Tensor> gradients =
        trace.gradients(state_.operations[id_].name(), results, call.result_gradients);
    for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (!call.wants(i)) continue;
      const Tensor &gradient = gradients[next++];
      if (gradient.valid()) call.gx(i).add(gradient);
    }
  }

 private:
  /// What the forward function saves. A trace must see how that comes from the arguments.
  TensorList by_products(std::span<const Tensor *const> xs) const {
    const Operation &operation = state_.operations[id_];
    const bool is_at_hand = Trace::is_on() ? !operation.saves && !operation.function->may_keep_state()
                                           : !operation.saves || operation.saved != NONE;
    if (is_at_hand) return {state_.saved_by(operation).begin(), state_.saved_by(operation).end()};
    TensorList saved, results(operation.output_count());
    state_.call_forward(id_, xs, results, &saved);
    return saved;
  }

  GraphState &state_;
  u32 id_;
  std::vector<u32> wanted_, reached_;
};

Node GraphState::handle(u32 index) {
  std::vector<u32> open{index};
  std::unordered_set<u32> forgotten;
  while (!open.empty()) {
    const u32 output = open.back(), id = outputs[output].operation;
    open.pop_back();
    if (!operations[id].is_evaluated || outputs[output].is_external || value_of(output).valid() ||
        !forgotten.insert(id).second)
      continue;
    std::ranges::copy(arguments_of(operations[id]), std::back_inserter(open));
  }
  for (const u32 id : forgotten) {
    operations[id].is_evaluated = false;
    for (const u32 argument : arguments_of(operations[id])) ++outputs[argument].uses;
  }
  Node node;
  bind(node, index);
  ++outputs[index].uses;
  if (!forgotten.empty()) evaluate(index);
  return node;
}

std::vector<Node> GraphState::differentiate(u32 id, const std::vector<u32> &wanted, std::span<const Node> gys) {
  const Operation &operation = operations[id];
  std::vector<Node> nodes;
  for (const u32 index : arguments_of(operation)) nodes.push_back(handle(index));
  for (u32 i = 0; i < operation.output_count(); ++i) nodes.push_back(handle(operation.first_output + i));
  std::vector<u32> reached;
  for (u32 i = 0; i < gys.size(); ++i) {
    if (!gys[i].valid()) continue;
    reached.push_back(i);
    nodes.push_back(gys[i]);
  }
  std::vector<const Node *> arguments(nodes.size());
  std::ranges::transform(nodes, arguments.begin(), [](const Node &node) { return &node; });
  std::vector<Placement> placements(wanted.size());
  std::ranges::transform(wanted, placements.begin(), [&](u32 i) { return *output(nodes[i]).placement; });

  std::vector<Node> gxs(wanted.size());
  const std::size_t first_argument = arguments_.size();
  add({operation.name(), placements[0].shape, KEEP_X, TypeRule::exactly({}), {}, placements[0].device},
      Derivative(*this, id, wanted, std::move(reached)), arguments, gxs, placements);
  // The derivative is that of the operation as it was recorded, so it reads the same snapshots.
  for (u32 i = 0; i < operation.argument_count(); ++i) {
    if (const u32 index = arguments_of(operation)[i]; outputs[index].is_external)
      arguments_[first_argument + i] = index;
  }
  return gxs;
}

}  // namespace primitiv::detail
