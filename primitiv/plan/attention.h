// The sizes of a fused attention, shared by its instruction and its step.
#pragma once

#include "primitiv/base/precision.h"
#include "primitiv/plan/philox.h"
#include "primitiv/plan/scalar_ops.h"
#include "primitiv/plan/type.h"

namespace primitiv::plan {

/// Describes a fused attention or its gradient. tensor/ops/attention/composed.cc builds the same computation from other
/// instructions, and defines what it means.
///
/// Every row fills whole vectors of 16 bytes. The result is one value that holds several arrays; see Layout. Some of
/// those arrays are float32 whatever the type of the value, and only the kernels read them.
struct Attention {
  /// The operands, in order. The forward pass reads the first five, and the gradient reads all. Q is passed in place of
  /// an absent operand.
  enum Operand : u32 { Q, K, V, MASK, BIAS, Y, GY, OPERANDS };
  /// The run-time arguments. The number of keys is among them, so that a growing key-value cache keeps its plan.
  enum Argument : u32 { KEYS, SCALE, KEEP, DRAW, ARGUMENTS = DRAW + DRAW_ARGUMENTS };
  /// For dropout, each block of this many queries has a random draw of its own, with consecutive request numbers.
  static constexpr u32 DRAWN_QUERIES = 256;
  static constexpr u32 UNLIMITED = 1 << 29;

  /// Strides in elements. The elements within a row of one head are consecutive. Only masks and biases use `key`, and
  /// their `position` is that of the query.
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
    /// The softmax statistics of each query and head: two floats from the forward pass, and four within the gradient.
    u32 moments, statistics;
    std::uint64_t size;
  };

  bool is_gradient, has_mask, has_bias, drops;
  bool wants_bias_gradient;
  Type type;
  std::uint8_t unused[2];
  Precision precision;
  u32 heads, key_heads, batch, queries, key_width, value_width;
  u32 most_keys;  ///< An upper bound on the number of keys. For the gradient it is exact.
  /// The sliding window: how many keys a query sees before and after its own position. The last query has the position
  /// of the last key.
  u32 before, after;
  Strides q, k, v, mask, bias, gy;

  Layout forward_layout() const;
  Layout gradient_layout() const;
};

}  // namespace primitiv::plan
