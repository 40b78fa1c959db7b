// The backward pass. Like the forward one, it does not recurse.
#include <queue>

#include "primitiv/base/log.h"
#include "primitiv/graph/state.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::detail {
namespace {

using ops::BATCH;
using ops::u32;
using GradientPtr = std::unique_ptr<GradientAccumulator>;

bool has_terms(const GradientPtr &gradient) { return gradient != nullptr && !gradient->empty(); }

/// Tells the runtime that the graph holds `x` only in case a backward function runs again.
void mark_spent(const Tensor &x) {
  if (x.valid() && TensorInternals::value(x)->state == Value::State::PENDING) ++TensorInternals::value(x)->spent_owners;
}

/// A set of numbers that gives the largest first. That is mostly among the last few added, so those are kept apart from
/// the heap.
class Frontier {
 public:
  bool empty() const { return recent_.empty() && heap_.empty(); }

  void add(std::uint64_t number) {
    if (recent_.size() == MOST_RECENT) {
      for (const std::uint64_t old : recent_) heap_.push(old);
      recent_.clear();
    }
    recent_.push_back(number);
    for (auto *at = &recent_.back(); at != recent_.begin() && at[-1] > at[0]; --at) std::swap(at[-1], at[0]);
  }

  std::uint64_t take() {
    const std::uint64_t largest = std::max(recent_.empty() ? 0 : recent_.back(), heap_.empty() ? 0 : heap_.top());
    while (!recent_.empty() && recent_.back() == largest) recent_.pop_back();
    while (!heap_.empty() && heap_.top() == largest) heap_.pop();
    return largest;
  }

 private:
  static constexpr std::size_t MOST_RECENT = 16;

  SmallVector<std::uint64_t, MOST_RECENT> recent_;  ///< Ascending.
  std::priority_queue<std::uint64_t, RecycledVector<std::uint64_t>> heap_;
};

/// The gradient of a stack, to which readers add some rows each.
class StackGradient {
 public:
  StackGradient(const Shape &shape, Device &device, Type type) : total_(shape, device, type) {}

  void add(const Tensor &g, std::span<const u32> rows) {
    const bool is_in_line = std::ranges::adjacent_find(rows, std::greater_equal()) == rows.end();
    if (is_in_line && rows.size() == total_.shape().batch()) return total_.add(g);
    parts_.push_back(g);
    rows_.insert(rows_.end(), rows.begin(), rows.end());
  }

  /// Marks the rows that have a term. Invalid if none has.
  Tensor take(RecycledVector<bool> &reached) {
    if (!total_.empty()) reached.assign(reached.size(), true);
    if (parts_.empty()) return total_.empty() ? Tensor() : total_.take();
    const auto count = static_cast<u32>(rows_.size());
    Numbers places(reached.size(), count);
    bool collides = false;
    for (u32 place = 0; place < count; ++place) {
      collides |= std::exchange(places[rows_[place]], place) != count;
      reached[rows_[place]] = true;
    }
    // Unlike a scatter, a gather fuses with what follows.
    const Tensor terms = ops::concat(parts_, BATCH);
    collides ? total_.add_rows(terms, rows_, BATCH) : total_.add(pick_samples(terms, places));
    return total_.take();
  }

  Numbers singles;  ///< The outputs among its rows that have gradients of their own.

 private:
  GradientAccumulator total_;
  TensorList parts_;
  Numbers rows_;
};

/// Leaves only these members in a batch.
void keep_members(Batch &batch, TensorList &gys, std::span<const u32> rows, Arena &arena) {
  for (TensorList *tensors : {&batch.arguments, &batch.results, &batch.saved, &gys}) {
    for (Tensor &x : *tensors) {
      if (x.valid() && x.shape().has_batch()) x = pick_samples(x, rows);
    }
  }
  batch.feeds = arena.copy<Feed>(batch.feeds);
  for (Feed &feed : batch.feeds) {
    if (feed.samples > 1) feed.samples = static_cast<u32>(rows.size());
    if (feed.outputs.size() == 1) continue;
    const std::span<u32> kept = arena.array<u32>(rows.size());
    std::ranges::transform(rows, kept.begin(), [&](u32 row) { return feed.outputs[row]; });
    feed.outputs = kept;
  }
}

RecycledVector<const Tensor *> pointers_to(const TensorList &xs) {
  RecycledVector<const Tensor *> pointers(xs.size());
  std::ranges::transform(xs, pointers.begin(), [](const Tensor &x) { return &x; });
  return pointers;
}

}  // namespace

/// A gradient dies as soon as it is taken, so that few are alive at once and they stay in the cache.
class GraphState::BackwardPass {
 public:
  explicit BackwardPass(GraphState &state) : state_(state), gradients_(std::exchange(state.gradients_, {})) {
    gradients_.resize(state.outputs.size());
  }

  /// Null if the output takes none. Its operation is then on the way.
  GradientAccumulator *gradient_of(u32 index) {
    const Output &output = state_.outputs[index];
    if (!output.has_gradient) return nullptr;
    if (output.is_external) state_.present_value(output);  // Throws if its shape or its device has changed.
    index = state_.original(index);
    Parameter *parameter = output.is_parameter ? &*state_.operations[output.operation].handle() : nullptr;
    GradientPtr &gradient = parameter != nullptr ? by_parameter_[parameter] : gradients_[index];
    if (gradient == nullptr) {
      const Type type = parameter != nullptr ? Type::F32 : output.typing.type;
      gradient = std::make_unique<GradientAccumulator>(output.shape(), output.device(), type);
      if (parameter != nullptr) parameters_.push_back(parameter);
      if (parameter == nullptr) reach(index);
      if (output.stack != NONE) gradient_of_stack(index).singles.push_back(index);
    }
    return gradient.get();
  }

  void run() {
    Prefetcher scout(state_, static_cast<u32>(state_.operations.size() - 1));
    while (!reached_.empty()) {
      const auto id = static_cast<u32>(reached_.take());
      const Operation &operation = state_.operations[id];
      const ops::Origin origin(operation.name());
      const u32 stack = operation.output_count() > 0 ? state_.outputs[operation.first_output].stack : NONE;
      if (stack != NONE) {
        step(state_.batches_[state_.stacks_[stack].batch]);
      } else {
        scout.reach(id);
        step(id);
      }
    }
    state_.gradients_ = std::move(gradients_);
    add_to_parameters();
  }

 private:
  void reach(u32 index) {
    const Output &output = state_.outputs[index];
    const u32 id =
        output.stack == NONE ? output.operation : state_.batches_[state_.stacks_[output.stack].batch].members[0];
    reached_.add(std::uint64_t{state_.operations[id].turn} << 32 | id);
  }

  void step(u32 id) {
    const Operation &operation = state_.operations[id];
    const auto own = std::span(gradients_).subspan(operation.first_output, operation.output_count());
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
    for (GradientPtr &gradient : own) {
      gys_.push_back(has_terms(gradient) ? gradient->take() : Tensor());
      gradient.reset();
    }
    differentiate(id, gys_);
  }

  void differentiate(u32 id, std::span<const Tensor> gys) {
    Operation &operation = state_.operations[id];
    Tensors results, arguments = state_.argument_values(operation);
    for (u32 i = 0; i < gys.size(); ++i) {
      const u32 index = operation.first_output + i;
      results.push_back(state_.outputs[index].is_external ? &state_.evaluate(index) : &state_.value_of(index));
    }
    if (operation.region() != NONE) use_recomputed(id, *std::ranges::find_if(gys, &Tensor::valid), arguments, results);
    SmallVector<GradientAccumulator *, 4> targets;
    for (const u32 argument : state_.arguments_of(operation)) targets.push_back(gradient_of(argument));
    Backward call{arguments, results, gys, operation.region() != NONE ? again_.saved[id] : state_.saved_by(operation),
                  targets};
    operation.function->backward(call);
    if (is_checking()) state_.check_backward(id, call);
    if (!operation.is_differentiated) spend(operation);
    operation.is_differentiated = true;
  }

  void use_recomputed(u32 id, const Tensor &signal, Tensors &arguments, Tensors &results) {
    const Operation &operation = state_.operations[id];
    if (again_.region != operation.region() || !again_.saved.contains(id)) again_ = state_.recompute(id, signal);
    for (u32 i = 0; i < operation.output_count(); ++i) results[i] = &again_.values[operation.first_output + i];
    for (u32 i = 0; i < operation.argument_count(); ++i) {
      const auto found = again_.values.find(state_.arguments_of(operation)[i]);
      if (found != again_.values.end()) arguments[i] = &found->second;
    }
  }

  void spend(const Operation &operation) {
    const auto spend_use = [&](u32 index) {
      const Output &output = state_.outputs[index];
      if (output.held == NONE || output.is_external) return;
      Held &held = state_.held_[output.held];
      if (++held.spent_uses == output.uses) mark_spent(held.value);
    };
    const bool keeps_any = (operation.keep & KEEP_X) != 0 || operation.region() != NONE;
    for (u32 i = 0; keeps_any && i < operation.argument_count(); ++i) {
      if (state_.keeps_argument(operation, i)) spend_use(state_.arguments_of(operation)[i]);
    }
    for (u32 i = 0; (operation.keep & KEEP_Y) != 0 && i < operation.output_count(); ++i) {
      spend_use(operation.first_output + i);
    }
    std::ranges::for_each(state_.saved_by(operation), mark_spent);
  }

  StackGradient &gradient_of_stack(u32 index) {
    const Output &output = state_.outputs[index];
    const Shape shape = output.shape().resize_batch(state_.stacks_[output.stack].rows);
    return by_stack_.try_emplace(output.stack, shape, output.device(), output.typing.type).first->second;
  }

  void step(Batch &batch) {
    RecycledVector<bool> reached(batch.members.size());
    gys_.clear();
    for (u32 i = 0; i < batch.results.size(); ++i) {
      StackGradient &gradient = gradient_of_stack(state_.operations[batch.members[0]].first_output + i);
      for (const u32 index : gradient.singles) {
        const GradientPtr own = std::move(gradients_[index]);
        if (has_terms(own)) gradient.add(own->take(), {&state_.outputs[index].row, 1});
      }
      gys_.push_back(gradient.take(reached));
      by_stack_.erase(batch.first_stack + i);
    }
    Numbers rows;
    rows.reserve(reached.size());
    for (u32 row = 0; row < reached.size(); ++row) {
      if (reached[row]) rows.push_back(row);
    }
    if (rows.size() == reached.size()) {
      differentiate(batch);
    } else if (!rows.empty()) {
      // A zero gradient would not do for the others, since their values may be infinite.
      Batch part = batch;
      Arena lists;
      keep_members(part, gys_, rows, lists);
      for (Feed &feed : part.feeds) state_.find_shares(feed, lists);
      differentiate(part);
    }
    if (std::exchange(batch.is_differentiated, true)) return;
    for (const auto *tensors : {&batch.arguments, &batch.results, &batch.saved})
      std::ranges::for_each(*tensors, mark_spent);
  }

  void differentiate(const Batch &batch) {
    const auto takes_gradient = [&](u32 index) -> bool { return state_.outputs[index].has_gradient; };
    RecycledVector<GradientPtr> joined(batch.feeds.size());
    RecycledVector<GradientAccumulator *> targets;
    for (std::size_t i = 0; i < joined.size(); ++i) {
      const Feed &feed = batch.feeds[i];
      const Output &first = state_.outputs[feed.outputs[0]];
      if (feed.samples > 1 && std::ranges::any_of(feed.outputs, takes_gradient))
        joined[i] = std::make_unique<GradientAccumulator>(first.shape().resize_batch(feed.samples), first.device());
      targets.push_back(feed.samples > 1 ? joined[i].get() : gradient_of(feed.outputs[0]));
    }
    // Only members that were left out may have wanted one.
    if (std::ranges::count(targets, nullptr) == std::ssize(targets)) return;
    const RecycledVector<const Tensor *> arguments = pointers_to(batch.arguments), results = pointers_to(batch.results);
    Backward call{arguments, results, gys_, batch.saved, targets};
    batch.function->backward(call);
    for (std::size_t i = 0; i < joined.size(); ++i) {
      if (has_terms(joined[i])) distribute(joined[i]->take(), batch.feeds[i]);
    }
  }

  /// The inverse of `join`.
  void distribute(const Tensor &g, const Feed &feed) {
    if (feed.outputs.size() == 1) return gradient_of(feed.outputs[0])->add(g);
    for (const auto &[stack, rows, places] : feed.shares) {
      const u32 first = feed.outputs[places[0]];
      if (stack == NONE) {
        for (const u32 place : places) {
          if (GradientAccumulator *own = gradient_of(feed.outputs[place]))
            own->add(ops::slice(g, BATCH, place, place + 1));
        }
      } else if (state_.outputs[first].has_gradient) {
        gradient_of_stack(first).add(pick_samples(g, places), rows);
        reach(first);
      }
    }
  }

  void add_to_parameters() {
    const ops::Origin origin("gradient");
    TensorList totals;
    for (Parameter *parameter : parameters_) {
      const Tensor &before = parameter->gradient(), added = by_parameter_[parameter]->take();
      totals.push_back(ops::is_constant(before, 0) ? ops::cast(added, Type::F32) : ops::add(before, added));
    }
    for (std::size_t i = 0; i < parameters_.size(); ++i) parameters_[i]->gradient() = std::move(totals[i]);
  }

  GraphState &state_;
  std::vector<GradientPtr> gradients_;  ///< By output.
  RecycledHashMap<u32, StackGradient> by_stack_;
  /// All nodes of one parameter share a gradient, so that its terms from every time step are combined.
  RecycledHashMap<Parameter *, GradientPtr> by_parameter_;
  RecycledVector<Parameter *> parameters_;
  Frontier reached_;  ///< A turn in the upper half, and an operation, which for a batch is its first member.
  TensorList gys_;    ///< Of the current step, unless that has one result.
  Recomputed again_;
};

void GraphState::backward(u32 index) {
  evaluate(index);
  count_pass();
  BackwardPass pass(*this);
  if (GradientAccumulator *seed = pass.gradient_of(index)) {
    seed->add(ops::constant(outputs[index].device(), outputs[index].shape(), 1));
  } else if (!std::exchange(has_warned_of_no_parameter_, true)) {
    PRIMITIV_LOG(WARN,
                 "backward: no gradient reaches a trainable parameter, since all are frozen or none is used as a Node; "
                 "for the gradient of an input, call functions::grad");
  }
  pass.run();
}

}  // namespace primitiv::detail
