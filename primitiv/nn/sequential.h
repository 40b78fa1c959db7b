// A chain of layers.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "primitiv/graph/graph.h"
#include "primitiv/model/model.h"

namespace primitiv::nn {

/// Calls its steps in turn. A step is a layer or any function of one value, such as
/// `[](const auto &x) { return F::relu(x); }`. A layer is named by its position among all steps, as in PyTorch.
class Sequential : public Model {
 public:
  Sequential() = default;
  /// Appends each step in turn.
  template <typename... Steps>
  requires((std::is_invocable_v<Steps &, const Node &> ||
            std::is_invocable_v<Steps &, const Tensor &>)&&...) explicit Sequential(Steps &&...steps) {
    (append(std::forward<Steps>(steps)), ...);
  }

  /// Adds a step at the end. It takes ownership of a temporary or moved layer; any other layer must outlive it. Throws
  /// if the layer is a step already.
  template <typename Step>
  void append(Step &&step) {
    using Plain = std::decay_t<Step>;
    constexpr bool IS_LAYER = std::is_base_of_v<Model, Plain>;
    if constexpr (IS_LAYER && std::is_lvalue_reference_v<Step>) {
      append_through(detail::Handle<Plain>(step));
    } else {
      append_through(std::make_shared<Plain>(std::forward<Step>(step)));
    }
  }

  /// Passes `x` through the steps. Throws if one of them does not take that kind of value.
  template <NodeOrTensor Var>
  Var operator()(Var x) {
    for (const auto &step : steps_) {
      const auto &call = std::get<Call<Var>>(step);
      if (!call) {
        throw Error("Sequential: step " + std::to_string(&step - steps_.data()) + " takes only Nodes or only Tensors");
      }
      x = call(x);
    }
    return x;
  }

 private:
  template <typename Var>
  using Call = std::function<Var(const Var &)>;

  template <typename Var, typename Pointer>
  static Call<Var> call_of(const Pointer &step) {
    if constexpr (std::is_invocable_r_v<Var, decltype(*step), const Var &>) {
      return [step](const Var &x) -> Var { return (*step)(x); };
    } else {
      return nullptr;
    }
  }

  template <typename Pointer>
  void append_through(const Pointer &step) {
    if constexpr (std::is_convertible_v<decltype(*step), Model &>) add(std::to_string(steps_.size()), *step);
    steps_.emplace_back(call_of<Node>(step), call_of<Tensor>(step));
  }

  std::vector<std::pair<Call<Node>, Call<Tensor>>> steps_;
};

}  // namespace primitiv::nn
