#include "test/support/api.h"

namespace primitiv::test {

Tensor tensor(const Shape &shape, const Floats &values) { return F::input<Tensor>(shape, values); }
Node node(const Shape &shape, const Floats &values) { return F::input<Node>(shape, values); }

Variable::Variable(const Shape &shape, const Floats &values)
    : shape_(shape), parameter_({shape.volume(), shape.batch()}, values) {}

Node Variable::operator()() {
  // A parameter has no batch, so each of its columns becomes a sample.
  Ids columns(shape_.batch());
  std::iota(columns.begin(), columns.end(), 0);
  Node x = F::parameter<Node>(parameter_);
  if (shape_.has_batch()) x = F::pick(x, columns, 1);
  return F::reshape(x, shape_);
}

Floats gradient_of(const std::function<Node(const Node &)> &f, const Shape &shape, const Floats &x) {
  Variable variable(shape, x);
  f(variable()).backward();
  return variable.gradient();
}

}  // namespace primitiv::test
