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
  /// The operands, in order. The forward pass reads the first six, and the gradient reads all. Q is passed in place of
  /// an absent operand. PACKING has two index codes for each position, which are where its sequence begins and ends.
  enum Operand : u32 { Q, K, V, MASK, BIAS, PACKING, Y, GY, OPERANDS };
  /// The run-time arguments. The number of keys is among them, so that a growing key-value cache keeps its plan.
  /// attention_dropout.h explains those of dropout.
  enum Argument : u32 { KEYS, SCALE, SOFTCAP, DROPOUT_LIMIT, DROPOUT_FACTOR, DRAW, ARGUMENTS = DRAW + DRAW_ARGUMENTS };
  static constexpr u32 UNLIMITED = 1 << 29;

  /// Strides in elements. The elements within a row of one head are consecutive. Only masks and biases use `key`, and
  /// their `position` is that of the query.
  struct Strides {
    u32 position, head, batch, key;
  };
  /// Whether a mask or a bias differs from key to key, and from query to query. If a bias differs by key, its rows
  /// are whole vectors.
  struct Varies {
    bool by_key, by_query;

    bool by_pair() const { return by_key && by_query; }
  };
  struct Array {
    u32 offset;
    Strides strides;
  };
  /// Where the arrays lie in the result, in elements of its type. `size` may be too large for a value.
  struct Layout {
    Array y, gq, gk, gv;
    Array gbias;  ///< For each head and sample: a row for each query, or their sum if they share the bias.
    /// The softmax statistics of each query and head: two floats from the forward pass, and four within the gradient.
    u32 moments, statistics;
    std::uint64_t size;
  };

  bool is_gradient, has_mask, has_bias, is_packed, has_softcap, drops;
  bool wants_bias_gradient;  ///< Only of a bias that differs by key.
  Type type;
  Varies mask_varies, bias_varies;
  Precision precision;
  u32 heads, key_heads, batch, queries, key_width, value_width;
  u32 most_keys;  ///< An upper bound on the number of keys. For the gradient it is exact.
  /// The sliding window: how many keys a query sees before and after its own position. The last query has the position
  /// of the last key.
  u32 before, after;
  Strides q, k, v, mask, bias, packing, gy;

  Layout forward_layout() const;
  Layout gradient_layout() const;
};

}  // namespace primitiv::plan
