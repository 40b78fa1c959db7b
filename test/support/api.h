// Shorthand for tests of the public API.
#pragma once

#include <functional>

#include "primitiv/primitiv.h"
#include "test/support/support.h"

namespace primitiv::test {

namespace F = functions;

using u32 = std::uint32_t;
using Nodes = std::vector<Node>;
using Tensors = std::vector<Tensor>;

inline constexpr float INF = std::numeric_limits<float>::infinity();
inline constexpr float NOT_A_NUMBER = std::numeric_limits<float>::quiet_NaN();

/// On the default device, and in the default graph.
Tensor tensor(const Shape &shape, const Floats &values);
Node node(const Shape &shape, const Floats &values);

/// Whether `actual` has this shape and, as `near` has it, these values.
template <NodeOrTensor Var>
::testing::AssertionResult holds(const Var &actual, const Shape &shape, const Floats &values, double tolerance = 1e-5) {
  if (actual.shape() == shape) return near(actual, values, tolerance);
  return ::testing::AssertionFailure() << "shape " << actual.shape().to_string() << ", expected " << shape.to_string();
}

/// A differentiable argument of any shape, batch included.
class Variable {
 public:
  Variable(const Shape &shape, const Floats &values);
  /// Records it in the default graph.
  Node operator()();
  Floats gradient() const { return parameter_.gradient().to_vector(); }
  Parameter &parameter() { return parameter_; }

 private:
  Shape shape_;
  Parameter parameter_;
};

/// The gradient of the sum of `f(x)`.
Floats gradient_of(const std::function<Node(const Node &)> &f, const Shape &shape, const Floats &x);

}  // namespace primitiv::test
