#include "primitiv/functions/conversion.h"

#include "primitiv/functions/define.h"
#include "primitiv/tensor/ops/checks.h"

namespace primitiv::functions {
namespace {

using namespace detail;
using ops::map;

/// The index at which `x` attains its MAX or MIN.
template <NodeOrTensor Var>
Var extreme_index(const char *name, Op op, const Var &x, u32 dim) {
  check_dim(name, dim);
  return apply<Var>(
      {name, x.shape().resize_dim(dim, 1), NO_GRADIENT, TypeRule::exactly({Type::U32}), by_sample(dim)}, {&x},
      [=](Forward &f) {
        const Tensor first = ops::first_index_of(f.x(0), ops::reduce(op, f.x(0), dim), dim);
        return ops::with_index_bound(ops::cast(first, Type::U32), f.x(0).shape()[dim]);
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
    if (from == Type::U32) return ops::cast(map(Op::FROM_INDEX, f.x(0)), to);
    return ops::with_index_bound(ops::cast(map(Op::TO_INDEX, f.x(0)), to), ops::index_bound(f.x(0)));
  };
  const u32 keep = to == Type::U8 || to == Type::U32 ? NO_GRADIENT : KEEP_NONE;
  return apply<Var>({"cast", x.shape(), keep, TypeRule::exactly({to, is_weak}), by_sample()}, {&x}, forward,
                    [](Backward &b) { b.gx(0).add(b.gy()); });
}
PRIMITIV_FOR_BOTH(cast, ElementType)

template <NodeOrTensor Var>
Var argmax(const Var &x, u32 dim) {
  return extreme_index("argmax", Op::MAX, x, dim);
}
PRIMITIV_FOR_BOTH(argmax, u32)

template <NodeOrTensor Var>
Var argmin(const Var &x, u32 dim) {
  return extreme_index("argmin", Op::MIN, x, dim);
}
PRIMITIV_FOR_BOTH(argmin, u32)

}  // namespace primitiv::functions
