// Trading time for memory.
#pragma once

#include <functional>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// `f(x)`, whose inner values are not kept for the backward pass but computed again there, with the same random draws
/// and weights. `f` itself is called once, now, and may use parameters and other Nodes; an Operator's `forward` runs
/// twice. Throws if `x` is invalid.
Node recompute(const std::function<Node(const Node &)> &f, const Node &x);

/// The same for what cannot be copied, such as a layer. Of a Tensor it is just `f(x)`.
template <typename Function, NodeOrTensor Var>
Var recompute(Function &&f, const Var &x) {
  if constexpr (std::same_as<Var, Node>) {
    const std::function<Node(const Node &)> call = [&f](const Node &input) -> Node { return f(input); };
    return recompute(call, x);
  } else {
    return f(x);
  }
}

}  // namespace primitiv::functions
