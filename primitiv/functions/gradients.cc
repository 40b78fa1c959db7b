#include "primitiv/functions/gradients.h"

#include "primitiv/functions/define.h"
#include "primitiv/graph/gradient_graph.h"
#include "primitiv/graph/recording.h"

namespace primitiv::functions {

using namespace detail;

Node grad(const Node &y, const Node &x) { return grad(y, {x})[0]; }

std::vector<Node> grad(const Node &y, const std::vector<Node> &xs) {
  for (const Node &x : xs) require_numbers("grad", typing_of(x).type);
  return record_gradients(y, xs);
}

template <NodeOrTensor Var>
Var stop_gradient(const Var &x) {
  return unary("stop_gradient", x, autodiff::StopGradient{}, Promotion::REARRANGED);
}
PRIMITIV_FOR_BOTH(stop_gradient)

Node recompute(const std::function<Node(const Node &)> &f, const Node &x) {
  PRIMITIV_REQUIRE(f != nullptr, "recompute: the function is empty");
  const RecomputedRegion region(NodeInternals::state_of(x));
  return f(x);
}

}  // namespace primitiv::functions
