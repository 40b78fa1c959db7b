// An operation of autodiff/ behind a virtual interface, which is how a graph holds it.
#pragma once

#include <typeinfo>

#include "primitiv/autodiff/attributes.h"
#include "primitiv/autodiff/operation.h"
#include "primitiv/base/arena.h"
#include "primitiv/tensor/promotion.h"

namespace primitiv {
class Graph;
}

namespace primitiv::detail {

using autodiff::Backward;
using autodiff::Forward;
using ops::u32;

/// Stands for no index.
inline constexpr u32 NONE = ~u32{0};

/// What a call of a public function says about its operation, once it has checked the arguments.
struct Signature {
  const char *name;
  Shape shape;  ///< Of each result.
  TypeRule types = {};
  Device *device = nullptr;  ///< Of the results. If null, all arguments must share one.
  Graph *graph = nullptr;    ///< For an operation without arguments. If null, the default graph.
};

/// What an operation of a graph computes. Operations that may run in one batch share one Function.
class Function {
 public:
  virtual void forward(Forward &call, std::span<Tensor> results) const = 0;
  virtual void backward(Backward &call) const = 0;

  /// Appends the attributes as words, which are equal only if the attributes are.
  virtual void append_attributes(autodiff::AttributeKey & /*key*/) const {}
  /// As in "dim=0, eps=1e-05".
  virtual std::string describe_attributes() const { return {}; }

  /// For a function whose results live outside the graph: one of them as it is now. `forward` leaves those invalid.
  virtual const Tensor &external_value(u32 result) const;
  /// Whether `forward` may leave values for `backward` in the function itself.
  virtual bool may_keep_state() const { return false; }

  /// The name with the attributes, as in "softmax(dim=0)".
  std::string label() const;
  /// How much it adds to `GraphState::batchable_count`. The sum of a list stands for an addition of each term.
  u32 batchable_calls() const { return traits.batching == autodiff::Batching::LIST_SUM ? argument_count : 1; }
  bool shares(std::size_t argument) const { return argument < 8 && (traits.shared_arguments >> argument & 1) != 0; }

  // These are set when it is recorded.
  const char *name = "";
  autodiff::Traits traits;
  u32 argument_count = 0, output_count = 1;
  u32 region = NONE;  ///< If it was recorded inside `recompute`: the first operation of that call.

  u32 scheduler_group = 0;     ///< Where a BatchScheduler last filed its operations.
  u32 latest_snapshot = NONE;  ///< Where the graph holds the latest snapshot of its external value.

 protected:
  ~Function() = default;
};

template <autodiff::Operation Operation>
class FunctionOf final : public Function {
 public:
  explicit FunctionOf(Operation operation) : operation_(std::move(operation)) {
    traits = autodiff::traits_of(operation_);
  }

  const Operation &operation() const { return operation_; }

  void forward(Forward &call, std::span<Tensor> results) const override {
    autodiff::run_forward(operation_, call, results);
  }
  void backward(Backward &call) const override {
    if constexpr (autodiff::Differentiable<Operation>) operation_.backward(call);
  }
  void append_attributes(autodiff::AttributeKey &key) const override { autodiff::append_attributes(key, operation_); }
  std::string describe_attributes() const override { return autodiff::describe_attributes(operation_); }

 private:
  Operation operation_;
};

/// A function on the caller's stack. A graph moves it into its own memory, unless it already has an equal one.
class NewFunction {
 public:
  template <std::derived_from<Function> Derived>
  NewFunction(Derived &&function)
      : function_(function), move_([](Function &from, Arena &to) -> Function & {
          return to.make<Derived>(std::move(static_cast<Derived &>(from)));
        }) {}

  Function &get() const { return function_; }
  Function &move_into(Arena &arena) const { return move_(function_, arena); }

 private:
  Function &function_;
  Function &(*move_)(Function &, Arena &);
};

}  // namespace primitiv::detail
