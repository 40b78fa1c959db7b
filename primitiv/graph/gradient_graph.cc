// Backward functions as operations of the graph, from which `functions::grad` builds a gradient.
#include <map>
#include <unordered_set>

#include "primitiv/autodiff/trace.h"
#include "primitiv/graph/state.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {

/// Runs the backward functions of some operations into the same gradients, which are its results. Its arguments are
/// those operations' arguments and results, and the gradients of those results that have one.
class GraphState::Derivative final : public Function {
 public:
  /// One backward function, and where it finds its tensors among the arguments. A result without a gradient has NONE.
  struct Call {
    u32 id;
    std::vector<u32> wanted;
    std::vector<u32> xs = {}, ys = {}, gys = {};
  };

  Derivative(GraphState &state, std::vector<Call> calls) : state_(state), calls_(std::move(calls)) {}

  void forward(Forward &call, std::span<Tensor> results) const override {
    std::vector<GradientAccumulator> gxs;
    gxs.reserve(results.size());
    for (const u32 i : calls_[0].wanted) {
      const Tensor &x = call.x(calls_[0].xs[i]);
      gxs.emplace_back(x.shape(), x.device());
    }
    for (const Call &one : calls_) add_terms(one, call.arguments, gxs);
    std::ranges::transform(gxs, results.begin(), &GradientAccumulator::take);
  }

  void backward(Backward &call) const override {
    Trace trace;
    std::vector<Tensor> inputs(call.arguments.size()), results(output_count);
    std::vector<const Tensor *> arguments;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = call.wants(i) ? trace.input(call.x(i)) : call.x(i);
      arguments.push_back(&inputs[i]);
    }
    Forward again{arguments};
    forward(again, results);
    const std::vector<Tensor> gradients = trace.gradients(name, results, call.result_gradients);
    for (std::size_t i = 0, next = 0; i < inputs.size(); ++i) {
      if (!call.wants(i)) continue;
      const Tensor &gradient = gradients[next++];
      if (gradient.valid()) call.gx(i).add(gradient);
    }
  }

 private:
  void add_terms(const Call &call, std::span<const Tensor *const> arguments, std::span<GradientAccumulator> gxs) const {
    std::vector<Tensor> gys(call.gys.size());
    for (std::size_t i = 0; i < gys.size(); ++i) {
      // A derivative gives a constant 0 for an argument that it does not read. That is no gradient at all, and must not
      // meet a slope that may be infinite.
      if (call.gys[i] != NONE && !ops::is_constant(*arguments[call.gys[i]], 0)) gys[i] = *arguments[call.gys[i]];
    }
    if (std::ranges::none_of(gys, &Tensor::valid)) return;

    Tensors xs, ys;
    for (const u32 place : call.xs) xs.push_back(arguments[place]);
    for (const u32 place : call.ys) ys.push_back(arguments[place]);
    std::vector<GradientAccumulator *> targets(xs.size());
    for (std::size_t i = 0; i < gxs.size(); ++i) targets[call.wanted[i]] = &gxs[i];
    const TensorList saved = by_products(call.id, xs);
    Backward inner{xs, ys, gys, saved, targets};
    state_.operations[call.id].function->backward(inner);
  }

  /// What the forward function saves. A trace must see how that comes from the arguments.
  TensorList by_products(u32 id, std::span<const Tensor *const> xs) const {
    const Operation &operation = state_.operations[id];
    const bool is_at_hand = Trace::is_on() ? !operation.saves && !operation.function->may_keep_state()
                                           : !operation.saves || operation.saved != NONE;
    if (is_at_hand) return {state_.saved_by(operation).begin(), state_.saved_by(operation).end()};
    TensorList saved, results(operation.output_count());
    state_.call_forward(id, xs, results, &saved);
    return saved;
  }

  GraphState &state_;
  std::vector<Call> calls_;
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

std::vector<Node> GraphState::differentiate(std::span<const BackwardStep> steps) {
  // Each value is one argument, however many steps read it. Otherwise the next derivative would give it a gradient of
  // its full size for each. The nodes of one parameter that hold the same snapshot are one value.
  std::vector<Node> nodes;
  std::vector<u32> indices;
  std::map<std::tuple<const Function *, u32, bool>, u32> places;
  const auto place_of = [&](u32 index) {
    const Output &value = outputs[index];
    const auto [found, is_new] = places.try_emplace(
        {operations[value.operation].function, value.is_parameter ? value.held : index, value.has_gradient},
        static_cast<u32>(nodes.size()));
    if (is_new) {
      nodes.push_back(handle(index));
      indices.push_back(index);
    }
    return found->second;
  };

  std::vector<Derivative::Call> calls;
  for (const BackwardStep &step : steps) {
    const Operation &operation = operations[step.id];
    Derivative::Call call{step.id, step.wanted};
    for (const u32 index : arguments_of(operation)) call.xs.push_back(place_of(index));
    for (u32 i = 0; i < operation.output_count(); ++i) call.ys.push_back(place_of(operation.first_output + i));
    for (const Node &gy : step.gys) call.gys.push_back(gy.valid() ? place_of(gy.index_) : NONE);
    calls.push_back(std::move(call));
  }
  std::vector<const Node *> arguments(nodes.size());
  std::ranges::transform(nodes, arguments.begin(), [](const Node &node) { return &node; });
  std::vector<Placement> placements;
  for (const u32 i : calls[0].wanted) placements.push_back(*outputs[indices[calls[0].xs[i]]].placement);

  std::vector<Node> gxs(placements.size());
  const std::size_t first_argument = arguments_.size();
  add({operations[steps[0].id].name(), placements[0].shape, KEEP_X, TypeRule::exactly({}), {}, placements[0].device},
      Derivative(*this, std::move(calls)), arguments, gxs, placements);
  // The derivative is that of the operations as they were recorded, so it reads the same snapshots.
  for (std::size_t i = 0; i < indices.size(); ++i) {
    if (outputs[indices[i]].is_external) arguments_[first_argument + i] = indices[i];
  }
  return gxs;
}

}  // namespace primitiv::detail
