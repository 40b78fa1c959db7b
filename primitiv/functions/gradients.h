// Functions that control differentiation: gradients as Nodes, stopping a gradient, and gradient checkpointing.
#pragma once

#include <functional>
#include <vector>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// The gradient of the sum of y's elements with respect to `x`, in x's shape. It is zero if y does not depend on x, and
/// can be differentiated again. A parameter's Node stands for all uses of that parameter, whose own gradient is left
/// alone. It evaluates y. Throws unless both are valid Nodes of one graph, or if x holds ids.
PRIMITIV_API Node grad(const Node &y, const Node &x);
/// The same for several Nodes, in one backward pass.
PRIMITIV_API std::vector<Node> grad(const Node &y, const std::vector<Node> &xs);
inline std::vector<Node> grad(const Node &y, std::initializer_list<Node> xs) { return grad(y, std::vector<Node>(xs)); }

/// `x`, through which no gradient passes.
template <NodeOrTensor Var>
PRIMITIV_API Var stop_gradient(const Var &x);

/// `f(x)`, whose inner values are not kept for the backward pass but computed again there, with the same random draws
/// and weights. `f` itself is called once, now, and may use parameters and other Nodes; an Operator's `forward` may
/// run twice. Throws if `x` is invalid.
PRIMITIV_API Node recompute(const std::function<Node(const Node &)> &f, const Node &x);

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
