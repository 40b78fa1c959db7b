#include "primitiv/functions/matmul.h"

#include "primitiv/autodiff/matmul.h"
#include "primitiv/functions/define.h"
#include "primitiv/tensor/ops/ragged_matmul.h"

namespace primitiv::functions {
namespace {

using namespace detail;

template <NodeOrTensor Var>
Var products(const char *name, const Var &a, const Var &b, Promotion promotion = Promotion::PRODUCT) {
  const Shape sa = a.shape(), sb = b.shape();
  PRIMITIV_REQUIRE(sa[1] == sb[0], "{}: inner sizes must agree, got {} and {}", name, sa.to_string(), sb.to_string());
  Shape shape({sa[0], sb[1]}, common_batch(name, sa, sb));
  for (u32 dim = 2; dim < std::max(sa.depth(), sb.depth()); ++dim) {
    PRIMITIV_REQUIRE(sa[dim] == sb[dim] || sa[dim] == 1 || sb[dim] == 1,
                     "{}: the sizes of dim {} must be equal or 1, got {} and {}", name, dim, sa.to_string(),
                     sb.to_string());
    shape.update_dim(dim, std::max(sa[dim], sb[dim]));
  }
  return apply<Var>({name, shape, {promotion}}, autodiff::MatMul{}, {&a, &b});
}

}  // namespace

template <NodeOrTensor Var>
Var matmul(const Var &a, const Var &b) {
  const Shape sa = a.shape(), sb = b.shape();
  PRIMITIV_REQUIRE(sa.is_matrix() && sb.is_matrix(), "matmul: depths must be at most 2, got {} and {}", sa.to_string(),
                   sb.to_string());
  PRIMITIV_REQUIRE(sa[1] == sb[0], "matmul: inner sizes must agree, got {} and {}", sa.to_string(), sb.to_string());
  const Shape shape({sa[0], sb[1]}, common_batch("matmul", sa, sb));
  return apply<Var>({"matmul", shape, {Promotion::PRODUCT}}, autodiff::MatMul{}, {&a, &b});
}
PRIMITIV_FOR_BOTH_2(matmul)

template <NodeOrTensor Var>
Var linear(const Var &x, const Var &weight, const Var &bias) {
  const Shape matrix = weight.shape();
  PRIMITIV_REQUIRE(matrix.is_matrix(), "linear: the weight must be a matrix, got {}", matrix.to_string());
  PRIMITIV_REQUIRE(!bias.valid() || bias.shape() == Shape({matrix[0]}),
                   "linear: the weight {} needs a bias of [{}]x1, got {}", matrix.to_string(), matrix[0],
                   bias.shape().to_string());
  if (!bias.valid()) return products("linear", weight, x);
  // The bias is added before the product is rounded.
  require_numbers("linear", typing_of(bias).type);
  TypeInference factors({Promotion::PRODUCT});
  const Typing typing = factors.add(typing_of(weight)).add(typing_of(x)).result("linear", x.device());
  const Var product = products("linear", weight, x, Promotion::STATISTIC);
  return apply<Var>({"linear", product.shape(), TypeRule::exactly(typing)}, autodiff::AddBias{0}, {&product, &bias});
}
template Node linear(const Node &, const Node &, const Node &);
template Tensor linear(const Tensor &, const Tensor &, const Tensor &);

template <NodeOrTensor Var>
Var batched_matmul(const Var &a, const Var &b) {
  return products("batched_matmul", a, b);
}
PRIMITIV_FOR_BOTH_2(batched_matmul)

template <NodeOrTensor Var>
Var grouped_matmul(const Var &weights, const Var &x, const Var &sizes) {
  const Shape sw = weights.shape(), sx = x.shape(), counts = sizes.shape();
  PRIMITIV_REQUIRE(sw == Shape({sw[0], sw[1], sw[2]}) && sx == Shape({sw[1], sx[1]}) && counts == Shape({sw[2]}),
                   "grouped_matmul: needs weights of [m,k,groups], columns of [k,n] and sizes of [groups], all without "
                   "a batch, got {}, {} and {}",
                   sw.to_string(), sx.to_string(), counts.to_string());
  PRIMITIV_REQUIRE(sw[2] <= ops::MOST_RAGGED_GROUPS && sx[1] <= ops::MOST_RAGGED_COLUMNS,
                   "grouped_matmul: there may be at most {} groups and {} columns, got {} and {}",
                   ops::MOST_RAGGED_GROUPS, ops::MOST_RAGGED_COLUMNS, sw[2], sx[1]);
  const Signature signature{"grouped_matmul", {sw[0], sx[1]}, {Promotion::PRODUCT, 2}};
  return apply<Var>(signature, autodiff::GroupedMatMul{}, {&weights, &x, &sizes});
}
template Node grouped_matmul(const Node &, const Node &, const Node &);
template Tensor grouped_matmul(const Tensor &, const Tensor &, const Tensor &);

}  // namespace primitiv::functions
