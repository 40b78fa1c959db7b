// The usual notation for maps, for code that writes formulas with primitives. Unlike the public functions of the same
// names, these check no shapes and round nothing.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops::arithmetic {

inline Tensor operator+(Argument a, Argument b) { return add(a, b); }
inline Tensor operator-(Argument a, Argument b) { return sub(a, b); }
inline Tensor operator*(Argument a, Argument b) { return mul(a, b); }
inline Tensor operator/(Argument a, Argument b) { return div(a, b); }
inline Tensor operator-(const Tensor &x) { return map(Op::NEGATE, x); }

inline Tensor abs(const Tensor &x) { return map(Op::ABS, x); }
inline Tensor exp(const Tensor &x) { return map(Op::EXP, x); }
inline Tensor log(const Tensor &x) { return map(Op::LOG, x); }
inline Tensor sigmoid(const Tensor &x) { return map(Op::SIGMOID, x); }

/// 1 where it holds, and 0 elsewhere.
inline Tensor less(Argument a, Argument b) { return map(Op::LESS, a, b); }
inline Tensor less_equal(Argument a, Argument b) { return map(Op::LESS_EQUAL, a, b); }
inline Tensor equal(Argument a, Argument b) { return map(Op::EQUAL, a, b); }

/// `weight` times `x`, where a weight of 0 gives 0 even for an infinity or a NaN.
inline Tensor mul_no_nan(Argument weight, Argument x) { return map(Op::MUL_NO_NAN, weight, x); }

}  // namespace primitiv::ops::arithmetic
