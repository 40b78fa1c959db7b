#include "primitiv/functions/indexing.h"

#include <algorithm>
#include <limits>

#include "primitiv/functions/define.h"
#include "primitiv/functions/rearrange.h"
#include "primitiv/tensor/ops/checks.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;

constexpr float NO_INDEX = std::numeric_limits<float>::infinity();
constexpr u32 EXACT_IN_FLOAT = 1U << 24;

/// Adds `g` at the index codes along `dim`. A value that the batch shares gets all samples' terms in one scatter.
void add_at(GradientAccumulator &gradient, const Tensor &g, const Tensor &codes, u32 dim) {
  const Shape shape = gradient.shape(), given = g.shape();
  const u32 inner = shape.lower_volume(dim), outer = shape.size() / inner / shape[dim];
  const u32 sharers = given.batch() / shape.batch();
  const auto in_rows = [&](const Tensor &x) {
    const Tensor blocks = ops::reshape(ops::expand(x, given), Shape({inner, given[dim], outer}, sharers));
    return ops::reshape(ops::swap_axes(blocks, 2, BATCH), Shape({inner, given[dim] * sharers}, outer));
  };
  // A gather of a small part waits for the others from the same value, so that they share one gradient of its size.
  constexpr u32 SMALL_PART = 64;
  if (given.size() <= shape.size() / SMALL_PART) {
    const Shape terms = shape.resize_dim(dim, given[dim] * sharers);
    return gradient.add_at(ops::reshape(in_rows(g), terms), ops::reshape(in_rows(codes), terms), dim);
  }
  const Tensor zeros = ops::constant(g.device(), Shape({inner, shape[dim]}, outer), 0);
  gradient.add(ops::reshape(ops::scatter_add(zeros, in_rows(g), in_rows(codes), 1), shape));
}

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
  const auto forward = [name, dim, size = from[dim]](Forward &f) {
    const Tensor codes = ops::checked_index_codes(name, f.x(1), size);
    // The error is reported once. Whoever reads on after it must not find a plausible value.
    const Tensor is_valid = map(Op::LESS, codes, plan::encode_index(std::min(size, plan::INDEX_LIMIT)));
    const float absent = f.type == Type::U32 ? NO_INDEX : std::numeric_limits<float>::quiet_NaN();
    const Tensor y = ops::cast(ops::select(is_valid, ops::gather(f.x(0), codes, dim), absent), f.type);
    return f.type == Type::U32 ? ops::with_index_bound(y, ops::index_bound(f.x(0))) : y;
  };
  return apply<Var>({name, shape, KEEP_X1, {Promotion::LOOKUP, 1}}, {&x, &indices}, forward, [dim](Backward &b) {
    if (b.wants(0)) add_at(b.gx(0), b.gy(), ops::index_codes(b.x(1)), dim);
  });
}

template <NodeOrTensor Var>
TopK<Var> first_in_order(const char *name, const Var &x, u32 dim, u32 kept, bool descending) {
  const Type type = x.shape()[dim] <= EXACT_IN_FLOAT ? Type::F32 : Type::U32;
  const auto forward = [=](Forward &f) {
    const Tensor codes = ops::order(f.x(0), dim, kept, descending);
    const Tensor indices = type == Type::F32 ? map(Op::FROM_INDEX, codes) : ops::cast(codes, type);
    return ops::with_index_bound(indices, f.x(0).shape()[dim]);
  };
  const Var indices = apply<Var>({name, x.shape().resize_dim(dim, kept), NO_GRADIENT, TypeRule::exactly({type})}, {&x},
                                 forward, no_backward);
  return {gather(x, indices, dim), indices};
}

}  // namespace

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
  return apply<Var>(
      {"embedding", shape, KEEP_NONE, {Promotion::LOOKUP}}, {&table},
      [=](Forward &f) {
        return ops::reshape(ops::gather(f.x(0), ops::indices(f.x(0).device(), {1, count}, ids), 1), shape);
      },
      [=](Backward &b) {
        b.gx(0).add_rows(ops::reshape(b.gy(), {shape[0], count}), ids, 1);
      });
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
template Node embedding(const Node &, const Node &);
template Tensor embedding(const Tensor &, const Tensor &);

template <NodeOrTensor Var>
Var gather(const Var &x, const Var &indices, u32 dim) {
  return gather_as("gather", x, indices, dim);
}
template Node gather(const Node &, const Node &, u32);
template Tensor gather(const Tensor &, const Tensor &, u32);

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
  constexpr const char *NAME = "scatter_add";
  check_dim(NAME, dim);
  check_index_type(NAME, typing_of(indices).type);
  PRIMITIV_REQUIRE(size > 0 && stretches(indices.shape(), x.shape()),
                   "{}: needs indices whose sizes are 1 or those of {}, and a size of at least 1, got {} and {}", NAME,
                   x.shape().to_string(), indices.shape().to_string(), size);
  const Shape terms = x.shape().resize_batch(common_batch(NAME, x.shape(), indices.shape()));
  const Shape shape = terms.resize_dim(dim, size);
  return apply<Var>(
      {NAME, shape, KEEP_X1, {Promotion::STATISTIC, 1}}, {&x, &indices},
      [=](Forward &f) {
        const Tensor codes = ops::checked_index_codes(NAME, f.x(1), size);
        return ops::scatter_add(ops::constant(f.x(0).device(), shape, 0), f.x(0), codes, dim);
      },
      [=](Backward &b) {
        if (b.wants(0)) b.gx(0).add(ops::gather(b.gy(), ops::index_codes(b.x(1)), dim));
      });
}
template Node scatter_add(const Node &, const Node &, u32, u32);
template Tensor scatter_add(const Tensor &, const Tensor &, u32, u32);

template <NodeOrTensor Var>
Var one_hot(const Var &indices, u32 dim, u32 size) {
  check_dim("one_hot", dim);
  check_index_type("one_hot", typing_of(indices).type);
  PRIMITIV_REQUIRE(indices.shape()[dim] == 1 && size > 0,
                   "one_hot: dim {} must have size 1 and the new size be at least 1, got {} and {}", dim,
                   indices.shape().to_string(), size);
  const Shape shape = indices.shape().resize_dim(dim, size);
  return apply<Var>(
      {"one_hot", shape, NO_GRADIENT, TypeRule::exactly({})}, {&indices},
      [=](Forward &f) {
        const Tensor codes = ops::checked_index_codes("one_hot", f.x(0), size);
        return map(Op::EQUAL, ops::positions(f.x(0).device(), shape, dim), codes);
      },
      no_backward);
}
PRIMITIV_FOR_BOTH(one_hot, u32, u32)

template <NodeOrTensor Var>
Var pad(const Var &x, u32 dim, u32 before, u32 after, float value) {
  check_dim("pad", dim);
  const u32 size = x.shape()[dim];
  PRIMITIV_REQUIRE(std::uint64_t{before} + size + after <= ~u32{0}, "pad: a size must be below 2^32, got {} + {} + {}",
                   before, size, after);
  return apply<Var>(
      {"pad", x.shape().resize_dim(dim, before + size + after), KEEP_NONE, {}, by_sample(dim, before, value)}, {&x},
      [=](Forward &f) { return ops::pad(f.x(0), dim, before, after, value); },
      [=](Backward &b) { b.gx(0).add(ops::slice(b.gy(), dim, before, before + size)); });
}
PRIMITIV_FOR_BOTH(pad, u32, u32, u32, float)

}  // namespace primitiv::functions
