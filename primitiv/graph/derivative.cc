#include "primitiv/graph/derivative.h"

#include "primitiv/autodiff/trace.h"
#include "primitiv/graph/forward.h"
#include "primitiv/graph/values.h"

namespace primitiv::detail {

Derivative::Derivative(GraphState &state, u32 id, IndexList wanted, IndexList reached)
    : state_(state), id_(id), wanted_(std::move(wanted)), reached_(std::move(reached)) {
  traits.keep = autodiff::KEEP_X;
}

IndexList Derivative::forward_arguments() const {
  IndexList indices;
  for (u32 i = 0; i < original().argument_count(); ++i) {
    if (takes_argument(i)) indices.push_back(state_.arguments_of(original())[i]);
  }
  if (original().function->traits.reads_results()) {
    for (const u32 index : original().outputs()) indices.push_back(index);
  }
  return indices;
}

void Derivative::forward(Forward &call, std::span<Tensor> results) const {
  const Operation &operation = original();
  auto next = call.arguments.begin();
  TensorPointers xs, ys;
  for (u32 i = 0; i < operation.argument_count(); ++i) xs.push_back(takes_argument(i) ? *next++ : &ABSENT);
  for (u32 i = 0; i < operation.output_count(); ++i) {
    ys.push_back(operation.function->traits.reads_results() ? *next++ : &ABSENT);
  }
  TensorList gys(ys.size());
  for (const u32 i : reached_) {
    // A constant 0 is no gradient at all, and must not meet a slope that may be infinite.
    if (const Tensor &gy = **next++; !ops::is_constant(gy, 0)) gys[i] = gy;
  }

  std::vector<GradientAccumulator> accumulators;
  accumulators.reserve(wanted_.size());
  std::vector<GradientAccumulator *> gxs(xs.size());
  for (const u32 i : wanted_) {
    const Output &argument = state_.outputs[state_.arguments_of(operation)[i]];
    gxs[i] = &accumulators.emplace_back(argument.shape(), argument.device());
  }
  if (std::ranges::any_of(gys, &Tensor::valid)) {
    TensorList saved, unused(ys.size());
    if (repeats_forward()) call_forward(state_, id_, xs, unused, &saved);
    Backward inner{xs, ys, gys, saved, gxs, ops::RngReplay::of(state_.draws, id_)};
    operation.function->backward(inner);
  }
  std::ranges::transform(accumulators, results.begin(), &GradientAccumulator::take);
}

void Derivative::backward(Backward &call) const {
  autodiff::Trace trace;
  TensorList inputs(call.arguments.size()), results(wanted_.size());
  TensorPointers arguments;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = call.wants(i) ? trace.input(call.x(i)) : call.x(i);
    arguments.push_back(&inputs[i]);
  }
  Forward traced{name, arguments};
  forward(traced, results);

  const std::vector<Tensor> gradients = trace.gradients(name, results, call.result_gradients);
  auto gradient = gradients.begin();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!call.wants(i)) continue;
    if (gradient->valid()) call.gx(i).add(*gradient);
    ++gradient;
  }
}

}  // namespace primitiv::detail
