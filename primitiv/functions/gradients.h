// Gradients as Nodes.
#pragma once

#include <vector>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// The gradient of the sum of y's elements with respect to `x`, in x's shape. It is zero if y does not depend on x, and
/// can be differentiated again. A parameter's Node stands for all uses of that parameter, whose own gradient is left
/// alone. Throws unless both are valid Nodes of one graph, or if x holds ids.
Node grad(const Node &y, const Node &x);
/// The same for several Nodes, in one backward pass.
std::vector<Node> grad(const Node &y, const std::vector<Node> &xs);
inline std::vector<Node> grad(const Node &y, std::initializer_list<Node> xs) { return grad(y, std::vector<Node>(xs)); }

}  // namespace primitiv::functions
