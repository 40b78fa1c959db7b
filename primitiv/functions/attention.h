// Scaled dot-product attention.
#pragma once

#include <cstdint>

#include "primitiv/core/graph.h"

namespace primitiv::functions {

struct AttentionOptions {
  std::uint32_t heads = 1;  ///< Dim 0 of each argument is cut into this many equal parts, which attend separately.
  bool causal = false;      ///< The last query sees all keys, and each one before it a key fewer.
  float dropout = 0;        ///< The rate at which attention weights are dropped.
  float scale = 0;          ///< The factor on the scores; 0 means 1 / sqrt(a head's share of the queries' dim 0).
};

/// v softmax(scale k^T q) for each head: q {D, queries}, k {D, keys} and v {E, keys} give {E, queries}. A mask is
/// {keys, queries, heads}, where any size may be 1, and is 0 where a query must not see a key; it gets no gradient. A
/// query that sees no key gives zeros, and a key that no query sees may hold anything, NaN included. The batch rule
/// holds, and memory grows linearly with the lengths. Throws if shapes disagree, the heads do not divide D and E, the
/// rate is outside [0, 1], or causal queries outnumber the keys; and on evaluation if the mask is seen to be an
/// additive one, with a number of -10000 or less.
template <NodeOrTensor Var>
Var attention(const Var &q, const Var &k, const Var &v, const AttentionOptions &options = {}, const Var &mask = Var());

}  // namespace primitiv::functions
