#include "primitiv/functions/types.h"

#include "primitiv/functions/define.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;

/// The index at which `score(x)` attains its MAX or MIN.
template <NodeOrTensor Var, typename Score>
Var extreme_index(const char *name, Op op, const Var &x, u32 dim, Score score, const Batching &batching) {
  check_dim(name, dim);
  return apply<Var>(
      {name, x.shape().resize_dim(dim, 1), NO_GRADIENT, TypeRule::exactly({Type::U32}), batching}, {&x},
      [=](Forward &f) {
        const Tensor &scores = score(f.x(0));
        return ops::cast(ops::first_index_of(scores, ops::reduce(op, scores, dim), dim), Type::U32);
      },
      no_backward);
}

}  // namespace

template <NodeOrTensor Var>
Var cast(const Var &x, ElementType type) {
  const auto [from, is_weak] = typing_of(x);
  const Type to = storage_type("cast", type);
  const auto forward = [from = from, to](Forward &f) {
    if ((from == Type::U32) == (to == Type::U32)) return ops::cast(f.x(0), to);
    return ops::cast(map(to == Type::U32 ? Op::TO_INDEX : Op::FROM_INDEX, f.x(0)), to);
  };
  const u32 keep = to == Type::U8 || to == Type::U32 ? NO_GRADIENT : KEEP_NONE;
  return apply<Var>({"cast", x.shape(), keep, TypeRule::exactly({to, is_weak}), by_sample()}, {&x}, forward,
                    [](Backward &b) { b.gx(0).add(b.gy()); });
}
PRIMITIV_FOR_BOTH(cast, ElementType)

template <NodeOrTensor Var>
Var argmax(const Var &x, u32 dim) {
  return extreme_index("argmax", Op::MAX, x, dim, std::identity(), by_sample(dim));
}
PRIMITIV_FOR_BOTH(argmax, u32)

template <NodeOrTensor Var>
Var argmin(const Var &x, u32 dim) {
  return extreme_index("argmin", Op::MIN, x, dim, std::identity(), by_sample(dim));
}
PRIMITIV_FOR_BOTH(argmin, u32)

namespace random {

// The largest logit after Gumbel noise. A draw of exactly 1 would give infinite noise.
template <NodeOrTensor Var>
Var categorical(const Var &logits, u32 dim) {
  require_numbers("random::categorical", typing_of(logits).type);
  return extreme_index(
      "random::categorical", Op::MAX, logits, dim,
      [](const Tensor &x) { return x - log(-log(ops::uniform(x.device(), x.shape()) * (1 - 0x1p-24f))); }, IN_ORDER);
}
PRIMITIV_FOR_BOTH(categorical, u32)

}  // namespace random
}  // namespace primitiv::functions
