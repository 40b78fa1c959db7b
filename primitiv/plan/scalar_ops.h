// The scalar operations. Each is one row, whose formula is at once C++ over scalars (Naive), C++ over SIMD packets
// (Eigen) and kernel source (GPUs). A device supplies only the vocabulary that the formulas use:
//
//   + - * /  < <= == !=  ||  float literals  choose(condition, x, y)  index_code(x)  index_value(x)
//   fabs floor sqrt exp expm1 log log1p pow sin cos tan tanh erf  round_bf16 round_f16 round_u8
//
// Every operation rounds by itself, with no contraction across rows, so fusion never changes a result.
#pragma once

#include <bit>
#include <cstdint>

#include "primitiv/plan/type.h"

// clang-format off
//    name             arity formula over a, b, c
#define PRIMITIV_SCALAR_OPS(ROW)                                                       \
  ROW(COPY,             1,   a)                                                        \
  ROW(STOP_GRADIENT,    1,   a) /* a copy that the gradient checker keeps constant */  \
  ROW(NEGATE,           1,   -a)                                                       \
  ROW(ABS,              1,   fabs(a))                                                  \
  ROW(SIGN,             1,   choose(0.0f < a, 1.0f, choose(a < 0.0f, -1.0f, a)))       \
  ROW(FLOOR,            1,   floor(a))                                                 \
  ROW(SQRT,             1,   sqrt(a))                                                  \
  ROW(RSQRT,            1,   1.0f / sqrt(a))                                           \
  ROW(EXP,              1,   exp(a))                                                   \
  ROW(EXPM1,            1,   expm1(a))                                                 \
  ROW(LOG,              1,   log(a))                                                   \
  ROW(LOG1P,            1,   log1p(a))                                                 \
  ROW(SIN,              1,   sin(a))                                                   \
  ROW(COS,              1,   cos(a))                                                   \
  ROW(TAN,              1,   tan(a))                                                   \
  ROW(TANH,             1,   tanh(a))                                                  \
  ROW(ERF,              1,   erf(a))                                                   \
  ROW(SIGMOID,          1,   1.0f / (1.0f + exp(-a)))                                  \
  ROW(SOFTPLUS,         1,   choose(a < 0.0f, 0.0f, a) + log1p(exp(-fabs(a))))         \
  ROW(RELU,             1,   choose(a <= 0.0f, 0.0f, a))                               \
  ROW(TO_INDEX,         1,   index_code(a))                                            \
  ROW(FROM_INDEX,       1,   index_value(a))                                           \
  ROW(ROUND_BF16,       1,   round_bf16(a))                                            \
  ROW(ROUND_F16,        1,   round_f16(a))                                             \
  ROW(ROUND_U8,         1,   round_u8(a))                                              \
  ROW(ADD,              2,   a + b)                                                    \
  ROW(SUBTRACT,         2,   a - b)                                                    \
  ROW(MULTIPLY,         2,   a * b)                                                    \
  ROW(DIVIDE,           2,   a / b)                                                    \
  ROW(POW,              2,   pow(a, b))                                                \
  ROW(MAX,              2,   choose(b <= a || a != a, a, b)) /* NaN survives */        \
  ROW(MIN,              2,   choose(a <= b || a != a, a, b))                           \
  ROW(LESS,             2,   choose(a < b, 1.0f, 0.0f))                                \
  ROW(LESS_EQUAL,       2,   choose(a <= b, 1.0f, 0.0f))                               \
  ROW(EQUAL,            2,   choose(a == b, 1.0f, 0.0f))                               \
  ROW(NOT_EQUAL,        2,   choose(a != b, 1.0f, 0.0f))                               \
  ROW(ATTAINS,          2,   choose(a == b || a != a, 1.0f, 0.0f)) /* b: max or min */ \
  ROW(MUL_NO_NAN,       2,   choose(a == 0.0f, 0.0f, a * b)) /* 0 times anything: 0 */ \
  ROW(MUL_NO_NAN_BOTH,  2,   choose(a == 0.0f || b == 0.0f, 0.0f, a * b))              \
  ROW(XDIVY,            2,   choose(a == 0.0f, 0.0f, a / b)) /* 0 over anything: 0 */  \
  ROW(RELU_BACKWARD,    2,   choose(a <= 0.0f, 0.0f, b))                               \
  ROW(LEAKY_RELU,       2,   choose(0.0f < a, a, b * a))                               \
  ROW(TANH_BACKWARD,    2,   a * (1.0f - b * b)) /* a: the gradient of the result b */ \
  ROW(SIGMOID_BACKWARD, 2,   a * b * (1.0f - b))                                       \
  ROW(SELECT,           3,   choose(a != 0.0f, b, c))
// clang-format on

namespace primitiv::plan {

using u32 = std::uint32_t;
using i32 = std::int32_t;

enum class Op : std::uint8_t {
#define PRIMITIV_ROW(name, arity, formula) name,
  PRIMITIV_SCALAR_OPS(PRIMITIV_ROW)
#undef PRIMITIV_ROW
};

struct OpInfo {
  const char *name;
  u32 arity;
  const char *formula;
};

inline constexpr OpInfo OPS[] = {
#define PRIMITIV_ROW(name, arity, formula) {#name, arity, #formula},
    PRIMITIV_SCALAR_OPS(PRIMITIV_ROW)
#undef PRIMITIV_ROW
};

constexpr const OpInfo &info(Op op) { return OPS[static_cast<u32>(op)]; }

/// For a narrow type.
constexpr Op rounding_to(Type type) {
  return type == Type::BF16 ? Op::ROUND_BF16 : type == Type::F16 ? Op::ROUND_F16 : Op::ROUND_U8;
}

// An index travels in a float cell as the bits `index + INDEX_BIAS`. Such codes are normal floats in the order of
// their indices, so EQUAL, MIN and SELECT work on them, exactly, far beyond 2^24. Infinity is the code of no index.
// index_code(x) is the code of x truncated, or infinity unless 0 <= x < INDEX_LIMIT; index_value is its inverse.
inline constexpr u32 INDEX_BIAS = 0x00800000;
inline constexpr u32 INDEX_LIMIT = 0x7f000000;

constexpr float encode_index(u32 index) { return std::bit_cast<float>(index + INDEX_BIAS); }
constexpr u32 decode_index(float code) { return std::bit_cast<u32>(code) - INDEX_BIAS; }

}  // namespace primitiv::plan
