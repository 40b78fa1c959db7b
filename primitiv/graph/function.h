// How a built-in operation is defined, once, for both Nodes and Tensors:
//
//   return apply<Var>({"exp", x.shape(), KEEP_Y}, {&x},
//                     [](Forward &f) { return map(Op::EXP, f.x(0)); },
//                     [](Backward &b) { b.gx(0).add(mul(b.gy(), b.y())); });
//
// Both functions compute in float32. Their results are rounded for them, once, to the types that the signature gives.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <typeinfo>

#include "primitiv/autodiff/gradient_accumulator.h"
#include "primitiv/base/arena.h"
#include "primitiv/base/recycle.h"
#include "primitiv/base/small_vector.h"
#include "primitiv/graph/batching/batching.h"
#include "primitiv/graph/graph.h"
#include "primitiv/graph/nan_checks.h"
#include "primitiv/tensor/promotion.h"

namespace primitiv {
class Parameter;
}

namespace primitiv::detail {

/// The values that a backward function reads. The graph lets go of all others as soon as no handle names them.
enum Keep : std::uint32_t {
  KEEP_NONE = 0,
  KEEP_Y = 1,
  KEEP_X0 = 2,
  KEEP_X1 = 4,
  KEEP_X2 = 8,
  KEEP_OTHER_X = 16,
  KEEP_X = KEEP_X0 | KEEP_X1 | KEEP_X2 | KEEP_OTHER_X,
  NO_GRADIENT = 32,  ///< Nothing flows back through the operation.
};

struct Signature {
  const char *name;
  Shape shape;  ///< Of each result.
  std::uint32_t keep = KEEP_NONE;
  TypeRule types = {};
  Batching batching = {};
  Device *device = nullptr;  ///< Of the results. If null, all arguments must share one.
};

using TensorList = RecycledVector<Tensor>;

struct Forward {
  const Tensor &x(std::size_t i) const { return *arguments[i]; }
  /// Keeps a by-product for the backward function.
  void save(const Tensor &value) const {
    has_saved = true;
    if (saved != nullptr) saved->push_back(value);
  }

  std::span<const Tensor *const> arguments;
  TensorList *saved = nullptr;
  Type type = Type::F32;                    ///< Of the results.
  std::span<const std::uint32_t> ids = {};  ///< See `Batching::id`. A call on Tensors has none.
  mutable bool has_saved = false;
};

struct Backward {
  const Tensor &x(std::size_t i) const { return *arguments[i]; }
  const Tensor &y(std::size_t i = 0) const { return *results[i]; }
  /// Invalid for a result that no gradient reached, of which there is none if there is one result.
  const Tensor &gy(std::size_t i = 0) const { return result_gradients[i]; }
  /// Whether argument i leads to a parameter. A function is called only if some argument does.
  bool wants(std::size_t i) const { return gradients[i] != nullptr; }
  GradientAccumulator &gx(std::size_t i) const { return *gradients[i]; }

  std::span<const Tensor *const> arguments, results;
  std::span<const Tensor> result_gradients, saved;
  std::span<GradientAccumulator *const> gradients;
};

/// What an operation of a graph does. Alike operations may share one.
class Function {
 public:
  static constexpr std::uint32_t NONE = ~std::uint32_t{0};

  virtual void forward(Forward &call, std::span<Tensor> results) const = 0;
  virtual void backward(Backward &call) const = 0;
  /// For a function whose results live outside the graph: one of them as it is now. `forward` leaves those invalid.
  virtual const Tensor &external_value(std::uint32_t result) const;
  /// Whether `forward` may leave values for `backward` in the function itself.
  virtual bool may_keep_state() const { return false; }

  bool shares(std::size_t argument) const { return argument < 8 && (shared >> argument & 1) != 0; }

  // The graph sets these.
  const char *name = "";
  std::uint32_t argument_count = 0, output_count = 1;
  std::uint32_t region = NONE;    ///< If it is recomputed: the first of the operations that are so together.
  std::uint32_t place = 0;        ///< Of its operations' kind on an agenda.
  std::uint32_t snapshot = NONE;  ///< Where the graph holds the latest snapshot of its external value.
  // What remains of its Batching.
  Batching::Kind kind = Batching::Kind::ALONE;
  std::uint8_t shared = 0;
  bool draws = false, has_id = false;

 protected:
  ~Function() = default;
};

/// A temporary function, which a graph takes unless it has one alike.
class NewFunction {
 public:
  template <std::derived_from<Function> Derived>
  NewFunction(Derived &&function)
      : function_(function), move_([](Function &from, Arena &to) -> Function & {
          return to.make<Derived>(std::move(static_cast<Derived &>(from)));
        }) {}

  const std::type_info &type() const { return typeid(function_); }
  Function &move_into(Arena &arena) const { return move_(function_, arena); }

 private:
  Function &function_;
  Function &(*move_)(Function &, Arena &);
};

/// Records a function in `graph`, or if that is null in the arguments' graph, and writes its results' handles.
void record(const Signature &signature, NewFunction function, std::span<const Node *const> arguments, Graph *graph,
            std::span<Node> results);
Node record_parameter(Parameter &parameter, Graph &graph);
/// Throws unless the arguments are valid and on one device.
void check_devices(const char *name, std::span<const Tensor *const> arguments);

/// `forward` returns the result or, for several results, fills a span of them.
template <typename ForwardFn>
void call_forward(const ForwardFn &forward, Forward &call, std::span<Tensor> results) {
  if constexpr (std::is_invocable_v<ForwardFn, Forward &>) {
    results[0] = forward(call);
  } else {
    forward(call, results);
  }
}

template <typename ForwardFn, typename BackwardFn>
class Closures final : public Function {
 public:
  Closures(ForwardFn forward, BackwardFn backward) : forward_(std::move(forward)), backward_(std::move(backward)) {}
  void forward(Forward &call, std::span<Tensor> results) const override { call_forward(forward_, call, results); }
  void backward(Backward &call) const override { backward_(call); }

 private:
  ForwardFn forward_;
  BackwardFn backward_;
};

/// Records the operation on Nodes, or applies it to Tensors.
template <NodeOrTensor Var, typename ForwardFn, typename BackwardFn>
void apply_into(std::span<Var> results, const Signature &signature, std::span<const Var *const> arguments,
                // NOLINTNEXTLINE(performance-unnecessary-value-param): for Nodes they are moved into the graph.
                ForwardFn forward, [[maybe_unused]] BackwardFn backward, [[maybe_unused]] Graph *graph = nullptr) {
  if constexpr (std::same_as<Var, Node>) {
    record(signature, Closures<ForwardFn, BackwardFn>(std::move(forward), std::move(backward)), arguments, graph,
           results);
  } else {
    if (signature.device == nullptr) check_devices(signature.name, arguments);
    TypeInference inference(signature.types);
    for (const Tensor *x : arguments) inference.add(typing_of(*x));
    const Device &device = signature.device != nullptr ? *signature.device : arguments[0]->device();
    const Typing typing = inference.result(signature.name, device);
    const ops::Origin origin(signature.name);
    Forward call{arguments, nullptr, typing.type};
    call_forward(forward, call, results);
    // Within another function, only that one's result is rounded.
    if (origin.is_outermost()) round_to_result_type(results, typing);
    if (is_checking()) check_results(signature.name, arguments, results);
  }
}

template <NodeOrTensor Var, typename ForwardFn, typename BackwardFn>
Var apply(const Signature &signature, std::initializer_list<const Var *> arguments, ForwardFn forward,
          BackwardFn backward, Graph *graph = nullptr) {
  Var result;
  apply_into<Var>({&result, 1}, signature, {arguments.begin(), arguments.size()}, std::move(forward),
                  std::move(backward), graph);
  return result;
}

/// The backward function of an operation marked NO_GRADIENT.
inline constexpr auto no_backward = [](Backward &) {};

}  // namespace primitiv::detail
