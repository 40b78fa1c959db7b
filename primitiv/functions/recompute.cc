#include "primitiv/functions/recompute.h"

#include "primitiv/base/require.h"
#include "primitiv/graph/state.h"

namespace primitiv::functions {

Node recompute(const std::function<Node(const Node &)> &f, const Node &x) {
  PRIMITIV_REQUIRE(f != nullptr, "recompute: the function is empty");
  const detail::GraphState::Recomputing region(detail::GraphState::of(x));
  return f(x);
}

}  // namespace primitiv::functions
