#include "primitiv/graph/backward_pass.h"

#include "primitiv/base/log.h"
#include "primitiv/base/max_queue.h"
#include "primitiv/graph/batching/batch.h"
#include "primitiv/graph/batching/stack_gradient.h"
#include "primitiv/graph/evaluator.h"
#include "primitiv/graph/nan_checks.h"
#include "primitiv/graph/prefetcher.h"
#include "primitiv/graph/rematerialization.h"
#include "primitiv/tensor/ops/sparse.h"

namespace primitiv::detail {
namespace {

using ops::BATCH;
using AccumulatorPtr = std::unique_ptr<GradientAccumulator>;
using ParameterGradients = RecycledVector<std::pair<Parameter *, Tensor>>;

/// After so many passes over a graph that keeps growing, the script probably never clears it.
constexpr std::size_t MANY_PASSES = 200;

bool has_terms(const AccumulatorPtr &gradient) { return gradient != nullptr && !gradient->empty(); }

/// Visits the operations that a gradient reaches, in the reverse of the order in which they ran. Each has then received
/// all its terms. It does not recurse, and an accumulator dies as soon as it is read, so that few are alive at once.
class BackwardPass {
 public:
  /// Without targets, the pass serves all that `has_gradient`.
  BackwardPass(GraphState &state, GradientTargets *targets)
      : state_(state),
        targets_(targets),
        uses_batches_(targets == nullptr || targets->uses_batches),
        by_output_(std::exchange(state.gradients, {})),
        rematerializer_(state) {
    by_output_.resize(state.outputs.size());
  }

  /// Returns the gradients of the parameters that it has reached.
  ParameterGradients run(u32 root) {
    if (GradientAccumulator *seed = accumulator_of(root)) {
      seed->add(ops::constant(state_.outputs[root].device(), state_.outputs[root].shape(), 1));
    }
    Prefetcher prefetcher(state_, static_cast<u32>(state_.operations.size() - 1));
    while (!reached_.empty()) {
      const auto id = static_cast<u32>(reached_.pop());
      const Operation &operation = state_.operations[id];
      const ops::Origin origin(operation.name());
      if (const u32 stack = stack_of(operation.first_output); stack != NONE) {
        visit(state_.batches[state_.stacks[stack].batch]);
      } else {
        prefetcher.visit(id);
        visit(id);
      }
    }
    state_.gradients = std::move(by_output_);

    const ops::Origin origin("gradient");
    ParameterGradients gradients;
    gradients.reserve(parameters_.size());
    for (Parameter *parameter : parameters_) gradients.emplace_back(parameter, by_parameter_[parameter]->take());
    return gradients;
  }

 private:
  // Where gradients go.

  bool wants(u32 index) const {
    const Output &output = state_.outputs[index];
    if (targets_ == nullptr) return output.has_gradient;
    return output.is_parameter ? targets_->parameters.contains(&state_.producer_of(index).parameter())
                               : targets_->outputs.contains(state_.original(index));
  }

  u32 stack_of(u32 index) const { return uses_batches_ ? state_.outputs[index].stack : NONE; }

  /// Null if the output wants no gradient. Otherwise the pass will visit its operation.
  GradientAccumulator *accumulator_of(u32 index) {
    if (!wants(index)) return nullptr;
    const Output &output = state_.outputs[index];
    if (output.is_parameter) return accumulator_of_parameter(output);
    if (output.is_external) index = state_.original(index);
    AccumulatorPtr &gradient = by_output_[index];
    if (gradient == nullptr) {
      gradient = std::make_unique<GradientAccumulator>(output.shape(), output.device(), output.typing.type);
      enqueue_producer_of(index);
      if (stack_of(index) != NONE) gradient_of_stack(index).rows_read_alone.push_back(index);
    }
    return gradient.get();
  }

  /// All nodes of a parameter share one, so that its terms from every time step are combined.
  GradientAccumulator *accumulator_of_parameter(const Output &output) {
    Parameter *parameter = &state_.operations[output.operation].parameter();
    AccumulatorPtr &gradient = by_parameter_[parameter];
    if (gradient == nullptr || gradient->shape() != output.shape()) {
      present_value(state_, output);  // Throws unless the gradient will fit the parameter as it is now.
      gradient = std::make_unique<GradientAccumulator>(output.shape(), output.device());
      if (targets_ == nullptr) gradient->allow_sparse();
      parameters_.push_back(parameter);
    }
    return gradient.get();
  }

  StackGradient &gradient_of_stack(u32 index) {
    const Output &output = state_.outputs[index];
    const Shape shape = output.shape().resize_batch(state_.stacks[output.stack].rows);
    return by_stack_.try_emplace(output.stack, shape, output.device(), output.typing.type).first->second;
  }

  /// The queue's keys have the stage in their upper half and the operation in the lower. A batch is queued as its first
  /// member. Without batches, the order of recording is the one that holds.
  void enqueue_producer_of(u32 index) {
    const u32 stack = stack_of(index);
    const u32 id =
        stack == NONE ? state_.outputs[index].operation : state_.batches[state_.stacks[stack].batch].members[0];
    const std::uint64_t stage = uses_batches_ ? state_.operations[id].stage : 0;
    reached_.push(stage << 32 | id);
  }

  /// Gives the targets an output's finished gradient.
  void report(u32 index, const Tensor &gradient) {
    if (const auto target = targets_->outputs.find(index); target != targets_->outputs.end()) target->second = gradient;
  }

  /// Whether a backward function has anything to do. One with trainable state of its own always runs in `backward`.
  bool must_run(const Function &function, std::span<GradientAccumulator *const> gradients) const {
    if (targets_ == nullptr && function.traits.has_trainable_state) return true;
    return std::ranges::any_of(gradients, [](const GradientAccumulator *gradient) { return gradient != nullptr; });
  }

  // Single operations.

  void visit(u32 id) {
    const Operation &operation = state_.operations[id];
    const auto own = std::span(by_output_).subspan(operation.first_output, operation.output_count());
    if (std::ranges::none_of(own, has_terms)) {
      std::ranges::fill(own, nullptr);
      return;
    }
    if (own.size() == 1) {
      const Tensor gy = own[0]->take();
      own[0].reset();
      return differentiate(id, {&gy, 1});
    }
    gys_.clear();
    for (AccumulatorPtr &gradient : own) {
      gys_.push_back(has_terms(gradient) ? gradient->take() : Tensor());
      gradient.reset();
    }
    differentiate(id, gys_);
  }

  void differentiate(u32 id, std::span<const Tensor> gys) {
    Operation &operation = state_.operations[id];
    const Function &function = *operation.function;
    SmallVector<GradientAccumulator *, 4> gxs;
    if (targets_ != nullptr) {
      for (u32 i = 0; i < gys.size(); ++i) report(operation.first_output + i, gys[i]);
      if (!function.traits.is_differentiable) return;
    }
    for (const u32 argument : state_.arguments_of(operation)) gxs.push_back(accumulator_of(argument));
    if (targets_ != nullptr && !must_run(function, gxs)) return;

    const ForwardValues values = operation.is_retained
                                     ? retained_values(operation)
                                     : rematerializer_.values_for(id, *std::ranges::find_if(gys, &Tensor::valid));
    Backward call{values.arguments, values.results, gys, values.saved, gxs};
    if (function.traits.batching == autodiff::Batching::IN_ORDER) call.draws = ops::RngReplay::of(state_.draws, id);
    function.backward(call);
    if (is_checking()) check_backward(state_, id, call);
    if (targets_ == nullptr && !operation.is_differentiated) mark_values_spent(operation);
  }

  ForwardValues retained_values(const Operation &operation) {
    ForwardValues values{values_of(state_, state_.arguments_of(operation)), {}, {}};
    for (const u32 index : operation.outputs()) {
      const Output &output = state_.outputs[index];
      values.results.push_back(output.is_external ? &present_value(state_, output) : &value_of(state_, index));
    }
    if (operation.saved != NONE) values.saved = state_.saved[operation.saved];
    return values;
  }

  /// Its backward function has run, so it needs its values only if the pass is repeated.
  void mark_values_spent(Operation &operation) {
    operation.is_differentiated = true;
    const auto spend_use = [&](u32 index) {
      const Output &output = state_.outputs[index];
      if (output.stored == NONE || output.is_external) return;
      StoredValue &stored = state_.stored[output.stored];
      if (++stored.spent_uses == output.uses) mark_spent(stored.value);
    };
    const bool keeps_any = (operation.function->traits.keep & autodiff::KEEP_X) != 0 || operation.region() != NONE;
    for (u32 i = 0; keeps_any && i < operation.argument_count(); ++i) {
      if (keeps_argument(state_, operation, i)) spend_use(state_.arguments_of(operation)[i]);
    }
    if (keeps_results(operation)) {
      for (const u32 index : operation.outputs()) spend_use(index);
    }
    if (operation.saved != NONE) std::ranges::for_each(state_.saved[operation.saved], mark_spent);
  }

  // Batches.

  void visit(Batch &batch) {
    const IndexList rows = take_gradients_of(batch);
    if (targets_ != nullptr) report_rows(batch, rows);
    if (rows.empty() || !batch.function->traits.is_differentiable) return;
    if (rows.size() == batch.members.size()) {
      differentiate(batch);
    } else {
      // A zero gradient would not do for the other members, since their values may be infinite.
      Arena lists;
      for (Tensor &gy : gys_) gy = pick_rows_if_batched(gy, rows);
      differentiate(with_members(state_, batch, rows, lists));
    }
    if (targets_ != nullptr || std::exchange(batch.is_differentiated, true)) return;
    for (const TensorList *tensors : {&batch.argument_values, &batch.results, &batch.saved}) {
      std::ranges::for_each(*tensors, mark_spent);
    }
  }

  /// Puts the gradient of each of its results in `gys_`, and returns the rows that have received a term.
  IndexList take_gradients_of(const Batch &batch) {
    RecycledVector<bool> is_reached(batch.rows);
    gys_.clear();
    for (u32 i = 0; i < batch.results.size(); ++i) {
      StackGradient &gradient = gradient_of_stack(state_.operations[batch.members[0]].first_output + i);
      for (const u32 index : gradient.rows_read_alone) {
        const AccumulatorPtr own = std::move(by_output_[index]);
        if (has_terms(own)) gradient.add(own->take(), {&state_.outputs[index].row, 1});
      }
      gys_.push_back(gradient.take(is_reached));
      by_stack_.erase(batch.first_stack + i);
    }
    IndexList rows;
    rows.reserve(is_reached.size());
    for (u32 row = 0; row < batch.members.size(); ++row) {
      if (is_reached[row]) rows.push_back(row);
    }
    return rows;
  }

  void report_rows(const Batch &batch, std::span<const u32> rows) {
    for (u32 i = 0; i < gys_.size(); ++i) {
      if (!gys_[i].valid()) continue;
      for (const u32 row : rows) {
        report(state_.operations[batch.members[row]].first_output + i, ops::slice(gys_[i], BATCH, row, row + 1));
      }
    }
  }

  void differentiate(const Batch &batch) {
    if (!batch.rows_of_terms.empty()) return distribute(pick_rows(gys_[0], batch.rows_of_terms), batch.arguments[0]);
    RecycledVector<AccumulatorPtr> joined(batch.arguments.size());
    RecycledVector<GradientAccumulator *> gxs;
    for (std::size_t i = 0; i < joined.size(); ++i) {
      const BatchArgument &argument = batch.arguments[i];
      const Output &first = state_.outputs[argument.outputs[0]];
      if (argument.samples > 1 && std::ranges::any_of(argument.outputs, [&](u32 index) { return wants(index); })) {
        joined[i] = std::make_unique<GradientAccumulator>(first.shape().resize_batch(argument.samples), first.device());
      }
      gxs.push_back(argument.samples > 1 ? joined[i].get() : accumulator_of(argument.outputs[0]));
    }
    if (!must_run(*batch.function, gxs)) return;

    const TensorPointers arguments = pointers_to(batch.argument_values), results = pointers_to(batch.results);
    Backward call{arguments, results, gys_, batch.saved, gxs};
    batch.function->backward(call);
    for (std::size_t i = 0; i < joined.size(); ++i) {
      if (has_terms(joined[i])) distribute(joined[i]->take(), batch.arguments[i]);
    }
  }

  /// Gives each output that makes up an argument of a batch its part of that argument's gradient.
  void distribute(const Tensor &gradient, const BatchArgument &argument) {
    if (argument.outputs.size() == 1) {
      if (GradientAccumulator *only = accumulator_of(argument.outputs[0])) only->add(gradient);
      return;
    }
    const auto is_wanted = [&](u32 position) { return wants(argument.outputs[position]); };
    for (const auto &[stack, rows, positions] : argument.parts) {
      if (stack == NONE) {
        for (const u32 position : positions) {
          GradientAccumulator *own = accumulator_of(argument.outputs[position]);
          if (own != nullptr) own->add(ops::slice(gradient, BATCH, position, position + 1));
        }
      } else if (std::ranges::any_of(positions, is_wanted)) {
        const u32 any_row = argument.outputs[positions[0]];
        gradient_of_stack(any_row).add(pick_rows(gradient, positions), rows);
        enqueue_producer_of(any_row);
      }
    }
  }

  static TensorPointers pointers_to(const TensorList &xs) {
    TensorPointers pointers;
    for (const Tensor &x : xs) pointers.push_back(&x);
    return pointers;
  }

  GraphState &state_;
  GradientTargets *targets_;
  const bool uses_batches_;
  std::vector<AccumulatorPtr> by_output_;
  RecycledHashMap<u32, StackGradient> by_stack_;
  RecycledHashMap<Parameter *, AccumulatorPtr> by_parameter_;
  RecycledVector<Parameter *> parameters_;  ///< In the order in which the pass has reached them.
  MaxQueue reached_;
  TensorList gys_;  ///< Of the operation or the batch that is being visited.
  Rematerializer rematerializer_;
};

void warn_of_mistakes(GraphState &state, u32 root) {
  const bool has_grown = std::exchange(state.size_at_last_pass, state.operations.size()) < state.operations.size();
  if (has_grown && ++state.passes_on_grown_graph == MANY_PASSES) state.warn_of_growth();
  if (!state.outputs[root].has_gradient && !std::exchange(state.has_warned_of_no_parameter, true)) {
    PRIMITIV_LOG(WARN,
                 "backward: no gradient reaches a trainable parameter, since all are frozen or none is used as a Node; "
                 "for the gradient of an input, call functions::grad");
  }
}

}  // namespace

void backward_to_parameters(GraphState &state, u32 root) {
  evaluate(state, root);
  warn_of_mistakes(state, root);
  ParameterGradients gradients = BackwardPass(state, nullptr).run(root);
  // All sums are made before any is assigned, so that a failure changes no parameter's gradient.
  const ops::Origin origin("gradient");
  for (auto &[parameter, added] : gradients) {
    const Tensor &before = parameter->gradient();
    added = ops::is_constant(before, 0) ? ops::cast(added, Type::F32) : ops::add_sparse(before, added);
  }
  for (auto &[parameter, total] : gradients) parameter->gradient() = std::move(total);
}

void backward_to_targets(GraphState &state, u32 root, GradientTargets &targets) {
  for (auto &[parameter, gradient] : BackwardPass(state, &targets).run(root)) {
    targets.parameters[parameter] = std::move(gradient);
  }
}

}  // namespace primitiv::detail
