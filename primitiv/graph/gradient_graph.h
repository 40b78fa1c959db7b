// Gradients as Nodes. The backward pass computes their values, and operations are appended to the graph that say how
// those values came about, so that they can be differentiated in turn.
#pragma once

#include "primitiv/graph/graph.h"

namespace primitiv::detail {

/// The gradient of the sum of y's elements with respect to each of `xs`. Evaluates `y`. Throws unless all are valid
/// Nodes of one graph.
std::vector<Node> record_gradients(const Node &y, const std::vector<Node> &xs);

}  // namespace primitiv::detail
