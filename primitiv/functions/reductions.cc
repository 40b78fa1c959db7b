#include "primitiv/functions/reductions.h"

#include "primitiv/autodiff/reductions.h"
#include "primitiv/autodiff/softmax.h"
#include "primitiv/functions/define.h"

namespace primitiv::functions {
namespace {

using namespace detail;

template <NodeOrTensor Var>
Var sum_along(const char *name, const Var &x, u32 axis) {
  const Signature signature{name, ops::resized(x.shape(), axis, 1), {Promotion::STATISTIC}};
  return apply<Var>(signature, autodiff::Reduce{Op::ADD, axis, axis}, {&x});
}

}  // namespace

template <NodeOrTensor Var>
Var sum(const Var &x, u32 dim) {
  check_dim("sum", dim);
  return sum_along("sum", x, dim);
}
PRIMITIV_FOR_BOTH(sum, u32)

template <NodeOrTensor Var>
Var mean(const Var &x, u32 dim) {
  check_dim("mean", dim);
  return sum_along("mean", x, dim) / static_cast<float>(x.shape()[dim]);
}
PRIMITIV_FOR_BOTH(mean, u32)

template <NodeOrTensor Var>
Var cumsum(const Var &x, u32 dim) {
  check_dim("cumsum", dim);
  return apply<Var>({"cumsum", x.shape(), {Promotion::STATISTIC}}, autodiff::CumulativeSum{dim}, {&x});
}
PRIMITIV_FOR_BOTH(cumsum, u32)

template <NodeOrTensor Var>
Var max(const Var &x, u32 dim) {
  check_dim("max", dim);
  return apply<Var>({"max", x.shape().resize_dim(dim, 1)}, autodiff::Reduce{Op::MAX, dim, dim}, {&x});
}
PRIMITIV_FOR_BOTH(max, u32)

template <NodeOrTensor Var>
Var min(const Var &x, u32 dim) {
  check_dim("min", dim);
  return apply<Var>({"min", x.shape().resize_dim(dim, 1)}, autodiff::Reduce{Op::MIN, dim, dim}, {&x});
}
PRIMITIV_FOR_BOTH(min, u32)

template <NodeOrTensor Var>
Var argmax(const Var &x, u32 dim) {
  check_dim("argmax", dim);
  return apply<Var>({"argmax", x.shape().resize_dim(dim, 1), TypeRule::exactly({Type::U32})},
                    autodiff::IndexOfExtreme{Op::MAX, dim}, {&x});
}
PRIMITIV_FOR_BOTH(argmax, u32)

template <NodeOrTensor Var>
Var argmin(const Var &x, u32 dim) {
  check_dim("argmin", dim);
  return apply<Var>({"argmin", x.shape().resize_dim(dim, 1), TypeRule::exactly({Type::U32})},
                    autodiff::IndexOfExtreme{Op::MIN, dim}, {&x});
}
PRIMITIV_FOR_BOTH(argmin, u32)

template <NodeOrTensor Var>
Var sum(const std::vector<const Var *> &xs) {
  PRIMITIV_REQUIRE(!xs.empty(), "sum: the container must not be empty");
  PRIMITIV_REQUIRE(std::ranges::count(xs, nullptr) == 0, "sum: an element is a null pointer");
  // As one operation, the sum can share a batch with those of lists of other lengths.
  constexpr u32 LARGEST_SAMPLE = 1 << 16;
  const Shape shape = xs[0]->shape();
  const auto is_alike = [&](const Var *x) { return x->shape() == shape && typing_of(*x).type == Type::F32; };
  if (std::same_as<Var, Node> && !shape.has_batch() && shape.size() <= LARGEST_SAMPLE &&
      std::ranges::all_of(xs, is_alike)) {
    Var total;
    apply_into<Var>({&total, 1}, {"sum", shape}, autodiff::AddAll{}, xs);
    return total;
  }
  Var total = +*xs[0];
  for (const Var *x : std::span(xs).subspan(1)) total = total + *x;
  return total;
}
template Node sum(const std::vector<const Node *> &);
template Tensor sum(const std::vector<const Tensor *> &);

template <NodeOrTensor Var>
Var mean(const std::vector<const Var *> &xs) {
  PRIMITIV_REQUIRE(!xs.empty(), "mean: the container must not be empty");
  return sum(xs) / static_cast<float>(xs.size());
}
template Node mean(const std::vector<const Node *> &);
template Tensor mean(const std::vector<const Tensor *> &);

template <NodeOrTensor Var>
Var logsumexp(const Var &x, u32 dim) {
  check_dim("logsumexp", dim);
  return apply<Var>({"logsumexp", x.shape().resize_dim(dim, 1), {Promotion::STATISTIC}}, autodiff::LogSumExp{dim},
                    {&x});
}
PRIMITIV_FOR_BOTH(logsumexp, u32)

template <NodeOrTensor Var>
Var softmax(const Var &x, u32 dim) {
  check_dim("softmax", dim);
  return apply<Var>({"softmax", x.shape()}, autodiff::Softmax{dim}, {&x});
}
PRIMITIV_FOR_BOTH(softmax, u32)

template <NodeOrTensor Var>
Var log_softmax(const Var &x, u32 dim) {
  check_dim("log_softmax", dim);
  return apply<Var>({"log_softmax", x.shape()}, autodiff::LogSoftmax{dim}, {&x});
}
PRIMITIV_FOR_BOTH(log_softmax, u32)

namespace batch {

template <NodeOrTensor Var>
Var sum(const Var &x) {
  return sum_along("batch::sum", x, BATCH);
}
PRIMITIV_FOR_BOTH(sum)

template <NodeOrTensor Var>
Var mean(const Var &x) {
  return sum_along("batch::mean", x, BATCH) / static_cast<float>(x.shape().batch());
}
PRIMITIV_FOR_BOTH(mean)

}  // namespace batch

}  // namespace primitiv::functions
