#include "primitiv/functions/indexing.h"

#include <algorithm>

#include "primitiv/autodiff/indexing.h"
#include "primitiv/autodiff/reductions.h"
#include "primitiv/functions/define.h"
#include "primitiv/functions/rearrange.h"

namespace primitiv::functions {
namespace {

using namespace detail;

void check_index_type(const char *name, Type type) {
  PRIMITIV_REQUIRE(type != Type::BF16 && type != Type::F16, "{}: indices must be U32, U8 or F32, got {}", name,
                   name_of(type));
}

template <NodeOrTensor Var>
Var gather_as(const char *name, const Var &x, const Var &indices, u32 dim) {
  check_dim(name, dim);
  const Shape from = x.shape(), at = indices.shape();
  const Shape shape = from.resize_dim(dim, at[dim]).resize_batch(common_batch(name, from, at));
  for (u32 other = 0; other < at.depth(); ++other) {
    PRIMITIV_REQUIRE(at[other] == 1 || at[other] == shape[other],
                     "{}: apart from dim {}, the indices' sizes must be 1 or those of {}, got {}", name, dim,
                     from.to_string(), at.to_string());
  }
  check_index_type(name, typing_of(indices).type);
  return apply<Var>({name, shape, {Promotion::LOOKUP, 1}}, autodiff::Gather{dim}, {&x, &indices});
}

template <NodeOrTensor Var>
TopK<Var> first_in_order(const char *name, const Var &x, u32 dim, u32 kept, bool descending) {
  constexpr u32 EXACT_IN_FLOAT = 1U << 24;
  const Type type = x.shape()[dim] <= EXACT_IN_FLOAT ? Type::F32 : Type::U32;
  const Signature signature{name, x.shape().resize_dim(dim, kept), TypeRule::exactly({type})};
  const Var indices = apply<Var>(signature, autodiff::ArgSort{dim, kept, descending}, {&x});
  return {gather(x, indices, dim), indices};
}

template <NodeOrTensor Var>
Shape scattered_shape(const char *name, const Var &x, const Var &indices, u32 dim, u32 size) {
  check_dim(name, dim);
  check_index_type(name, typing_of(indices).type);
  PRIMITIV_REQUIRE(size > 0 && stretches(indices.shape(), x.shape()),
                   "{}: needs indices whose sizes are 1 or those of {}, and a size of at least 1, got {} and {}", name,
                   x.shape().to_string(), indices.shape().to_string(), size);
  return x.shape().resize_batch(common_batch(name, x.shape(), indices.shape())).resize_dim(dim, size);
}

}  // namespace

template <NodeOrTensor Var>
Var pick(const Var &x, const std::vector<u32> &ids, u32 dim) {
  const Signature signature{"pick", picked_shape("pick", x.shape(), ids, dim), {Promotion::LOOKUP}};
  return apply<Var>(signature, autodiff::Pick{dim, autodiff::SampleIds(ids)}, {&x});
}
PRIMITIV_FOR_BOTH(pick, const std::vector<u32> &, u32)

template <NodeOrTensor Var>
Var embedding(const Var &table, const std::vector<u32> &ids, u32 length) {
  const Shape given = table.shape();
  PRIMITIV_REQUIRE(given.is_matrix() && !given.has_batch(), "embedding: the table must be [width,vocabulary]x1, got {}",
                   given.to_string());
  PRIMITIV_REQUIRE(!ids.empty() && length > 0 && ids.size() % length == 0,
                   "embedding: the ids must make whole samples of length {}, got {}", length, ids.size());
  const u32 largest = *std::max_element(ids.begin(), ids.end()), count = ids.size();
  PRIMITIV_REQUIRE(largest < given[1], "embedding: ids must be below {}, got {}", given[1], largest);
  if (count == 1) return pick(table, ids, 1);
  const Shape shape({given[0], length}, count / length);
  return apply<Var>({"embedding", shape, {Promotion::LOOKUP}}, autodiff::Lookup{1, ids, shape}, {&table});
}
PRIMITIV_FOR_BOTH(embedding, const std::vector<u32> &, u32)

template <NodeOrTensor Var, std::same_as<Var> Ids>
Var embedding(const Var &table, const Ids &ids) {
  PRIMITIV_REQUIRE(table.shape().is_matrix() && !table.shape().has_batch() &&
                       ids.shape().volume() == std::max(ids.shape()[0], ids.shape()[1]),
                   "embedding: needs a [width,vocabulary]x1 table and [length] ids, got {} and {}",
                   table.shape().to_string(), ids.shape().to_string());
  PRIMITIV_REQUIRE(ids.type() == ElementType::U32, "embedding: the ids must be U32, got {}; cast them first",
                   name_of(typing_of(ids).type));
  return gather_as("embedding", table, reshape(ids, {1, ids.shape().volume()}), 1);
}
PRIMITIV_FOR_BOTH_2(embedding)

template <NodeOrTensor Var>
Var gather(const Var &x, const Var &indices, u32 dim) {
  return gather_as("gather", x, indices, dim);
}
PRIMITIV_FOR_BOTH_2(gather, u32)

template <NodeOrTensor Var>
TopK<Var> topk(const Var &x, u32 k, u32 dim) {
  check_dim("topk", dim);
  PRIMITIV_REQUIRE(k > 0 && k <= x.shape()[dim], "topk: needs 0 < k <= size along dim {}, got k = {} and {}", dim, k,
                   x.shape().to_string());
  return first_in_order("topk", x, dim, k, true);
}
template TopK<Node> topk(const Node &, u32, u32);
template TopK<Tensor> topk(const Tensor &, u32, u32);

template <NodeOrTensor Var>
TopK<Var> sort(const Var &x, u32 dim) {
  check_dim("sort", dim);
  return first_in_order("sort", x, dim, x.shape()[dim], false);
}
template TopK<Node> sort(const Node &, u32);
template TopK<Tensor> sort(const Tensor &, u32);

template <NodeOrTensor Var>
Var scatter_add(const Var &x, const Var &indices, u32 dim, u32 size) {
  const Signature signature{
      "scatter_add", scattered_shape("scatter_add", x, indices, dim, size), {Promotion::STATISTIC, 1}};
  return apply<Var>(signature, autodiff::ScatterAdd{dim, size}, {&x, &indices});
}
PRIMITIV_FOR_BOTH_2(scatter_add, u32, u32)

template <NodeOrTensor Var>
Var scatter_max(const Var &x, const Var &indices, u32 dim, u32 size) {
  const Signature signature{
      "scatter_max", scattered_shape("scatter_max", x, indices, dim, size), {Promotion::WIDEST, 1}};
  return apply<Var>(signature, autodiff::ScatterMax{dim, size}, {&x, &indices});
}
PRIMITIV_FOR_BOTH_2(scatter_max, u32, u32)

template <NodeOrTensor Var>
Var one_hot(const Var &indices, u32 dim, u32 size) {
  check_dim("one_hot", dim);
  check_index_type("one_hot", typing_of(indices).type);
  PRIMITIV_REQUIRE(indices.shape()[dim] == 1 && size > 0,
                   "one_hot: dim {} must have size 1 and the new size be at least 1, got {} and {}", dim,
                   indices.shape().to_string(), size);
  const Shape shape = indices.shape().resize_dim(dim, size);
  return apply<Var>({"one_hot", shape, TypeRule::exactly({})}, autodiff::OneHot{dim, size}, {&indices});
}
PRIMITIV_FOR_BOTH(one_hot, u32, u32)

namespace batch {

template <NodeOrTensor Var>
Var pick(const Var &x, const std::vector<u32> &ids) {
  const Shape shape = x.shape();
  PRIMITIV_REQUIRE(!ids.empty(), "batch::pick: there must be at least one id");
  PRIMITIV_REQUIRE(std::ranges::max(ids) < shape.batch(),
                   "batch::pick: ids must be below the batch size, got {} for {}", std::ranges::max(ids),
                   shape.to_string());
  const Shape picked = shape.resize_batch(static_cast<u32>(ids.size()));
  return apply<Var>({"batch::pick", picked, {Promotion::LOOKUP}}, autodiff::Lookup{BATCH, ids, picked}, {&x});
}
PRIMITIV_FOR_BOTH(pick, const std::vector<u32> &)

}  // namespace batch

}  // namespace primitiv::functions
