// The sizes of a fused attention, shared by its instruction and its step.
#pragma once

#include "primitiv/base/precision.h"
#include "primitiv/plan/philox.h"
#include "primitiv/plan/scalar_ops.h"
#include "primitiv/plan/type.h"

namespace primitiv::plan {

/// Attention or its gradient. tensor/ops/attention/composed.cc composes the same of other instructions, and is its
/// meaning.
///
/// All rows are whole vectors of 16 bytes. The result of either is one value of several arrays, of which some hold
/// floats for the kernels alone, whatever its type.
struct Attention {
  /// The operands in order. The gradient has them all, and attention the first five. Q stands in for one that is
  /// absent.
  enum Operand : u32 { Q, K, V, MASK, BIAS, Y, GY, OPERANDS };
  /// The argument words. The number of keys is one, so that a growing cache keeps its plan.
  enum Word : u32 { KEYS, SCALE, KEEP, DRAW, WORDS = DRAW + DRAW_WORDS };
  /// So many queries share a draw for their dropout. The next ones have the next request.
  static constexpr u32 DRAWN_QUERIES = 256;
  static constexpr u32 UNLIMITED = 1 << 29;

  /// The distances of elements. Those of a head's row are consecutive; `key` serves masks and biases, whose `position`
  /// is the query's.
  struct Strides {
    u32 position, head, batch, key;
  };
  struct Array {
    u32 offset;
    Strides strides;
  };
  /// Where the arrays lie in the result, in elements of its type. `size` may be too large for a value.
  struct Layout {
    Array y, gq, gk, gv, gbias;
    u32 moments, statistics;  ///< Two floats for each query and head from attention, and four within its gradient.
    std::uint64_t size;
  };

  bool is_gradient, has_mask, has_bias, drops;
  bool wants_bias_gradient;
  Type type;
  std::uint8_t unused[2];
  Precision precision;
  u32 heads, key_heads, batch, queries, key_width, value_width;
  u32 most_keys;      ///< For the gradient, their very number.
  u32 before, after;  ///< A query sees so many keys on each side of its own. The last query's own is the last key.
  Strides q, k, v, mask, bias, gy;

  Layout forward_layout() const;
  Layout gradient_layout() const;
};

}  // namespace primitiv::plan
