#include "primitiv/graph/rematerialization.h"

#include <set>

#include "primitiv/graph/forward.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

/// An optimisation barrier: a copy of `x` that depends on `gradient`. Without it, the planner would merge the second
/// evaluation with the first, or run it as early, and no memory would be saved.
Tensor delayed_until(const Tensor &gradient, const Tensor &x) {
  const bool is_activation = !TensorInternals::is_weak(x) && TensorInternals::has_storage(x);
  if (!is_activation || &x.device() != &gradient.device() || !TensorInternals::has_storage(gradient)) return x;
  const Tensor one_element = TensorInternals::make(gradient.device(), TensorInternals::value(gradient), {}, {},
                                                   TensorInternals::offset(gradient));
  return ops::cast(ops::map(ops::Op::SELECT, 1.f, x, one_element), ops::type_of(x));
}

}  // namespace

ForwardValues Rematerializer::values_for(u32 id, const Tensor &gradient) {
  const Operation &operation = state_.operations[id];
  const autodiff::Traits &traits = operation.function->traits;
  if (operation.region() != NONE && std::exchange(region_, operation.region()) != operation.region()) {
    values_.clear();
    saved_.clear();
  }

  IndexList missing;
  const auto require = [&](u32 index) {
    if (!find(index).valid()) missing.push_back(state_.outputs[index].operation);
  };
  const std::span<const u32> arguments = state_.arguments_of(operation);
  for (u32 i = 0; i < arguments.size(); ++i) {
    if (traits.reads_argument(i)) require(arguments[i]);
  }
  if (traits.reads_results()) {
    for (const u32 index : operation.outputs()) require(index);
  }
  if (operation.saves && !saved_.contains(id)) missing.push_back(id);
  if (!missing.empty()) evaluate_again(std::move(missing), gradient);

  ForwardValues values;
  for (const u32 index : arguments) values.arguments.push_back(&find(index));
  for (const u32 index : operation.outputs()) values.results.push_back(&find(index));
  if (operation.saves) values.saved = saved_.at(id);
  return values;
}

const Tensor &Rematerializer::find(u32 index) {
  if (const auto found = values_.find(index); found != values_.end()) return found->second;
  const Output &output = state_.outputs[index];
  return output.is_external && output.stored == NONE ? present_value(state_, output) : value_of(state_, index);
}

void Rematerializer::evaluate_again(IndexList wanted, const Tensor &gradient) {
  std::set<u32> needed;
  while (!wanted.empty()) {
    const u32 id = wanted.back();
    wanted.pop_back();
    if (!needed.insert(id).second) continue;
    for (const u32 index : state_.arguments_of(state_.operations[id])) {
      if (!find(index).valid()) wanted.push_back(state_.outputs[index].operation);
    }
  }
  // An operation's arguments come from operations with smaller ids.
  for (const u32 id : needed) evaluate_one(id, gradient);
}

void Rematerializer::evaluate_one(u32 id, const Tensor &gradient) {
  const Operation &operation = state_.operations[id];
  const ops::Origin origin(operation.name());
  TensorPointers arguments;
  for (const u32 index : state_.arguments_of(operation)) {
    if (operation.region() != NONE && !values_.contains(index)) {
      values_.emplace(index, delayed_until(gradient, find(index)));
    }
    arguments.push_back(&find(index));
  }
  TensorList results(operation.output_count()), saved;
  call_forward(state_, id, arguments, results, &saved);
  saved_[id] = std::move(saved);
  for (u32 i = 0; i < results.size(); ++i) {
    if (results[i].valid()) values_[operation.first_output + i] = std::move(results[i]);
  }
}

}  // namespace primitiv::detail
