// Scaled dot-product attention, and rotary positions.
#pragma once

#include <cstdint>
#include <type_traits>

#include "primitiv/functions/packing.h"
#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// The settings of `attention`.
struct AttentionOptions {
  std::uint32_t heads = 1;  ///< Dim 0 of each argument is cut into this many equal parts, which attend separately.
  bool causal = false;      ///< The last query sees all keys, and each one before it a key fewer.
  float dropout = 0;        ///< The rate at which attention weights are dropped.
  float scale = 0;          ///< The factor on the scores; 0 means 1 / sqrt(a head's share of the queries' dim 0).
  /// The number of key and value heads, for grouped-query attention. Each serves an equal run of the query heads. 0
  /// means `heads`.
  std::uint32_t kv_heads = 0;
  /// The width of a sliding window. Unless it is 0, a query does not see keys that lie this far or farther from its own
  /// position, which is aligned as for `causal`.
  std::uint32_t window = 0;
  /// Unless it is 0, each scaled score s becomes `softcap` tanh(s / `softcap`) before the bias is added, as in Gemma 2.
  float softcap = 0;
  /// Unless it is null, a query sees only the keys of its own sequence, and padding gives zeros. The queries and the
  /// keys must both have the packing's length. It need not outlive the call.
  const Packing *packing = nullptr;
};

/// v softmax(scale k^T q) for each head: q {D, queries}, k {D, keys} and v {E, keys} give {E, queries}. With fewer
/// `kv_heads`, q and the result are so many times wider. A mask is {keys, queries, heads}, where any size may be 1, and
/// is 1 where a query sees a key and 0 elsewhere; it gets no gradient. A query that sees no key gives zeros, and a key
/// that no query sees may hold anything, NaN included. Batch sizes must be equal or 1, and memory grows linearly with
/// the lengths. Throws if shapes disagree, the heads do not divide D and E, the rate is outside [0, 1], the soft cap
/// is negative or not finite, or causal or windowed queries outnumber the keys; and by the next read if the mask holds
/// any other number, or is all zeros.
template <NodeOrTensor Var>
PRIMITIV_API Var attention(const Var &q, const Var &k, const Var &v, const AttentionOptions &options = {},
                           const Var &mask = Var());
/// The same with a `bias` that is added to the scaled scores, and gets a gradient. It is shaped like a mask, and
/// -infinity hides a key. The mask may be `{}`.
template <NodeOrTensor Var>
PRIMITIV_API Var attention(const Var &q, const Var &k, const Var &v, const AttentionOptions &options,
                           const std::type_identity_t<Var> &mask, const Var &bias);
PRIMITIV_REFUSE_MIXING(attention, AttentionOptions);

/// `x` {width, length} with rotary positions from `first_position` on. In each of its `heads`, element i and its
/// partner in the second half turn by the position times `base`^(-2 i / the head's width). Throws unless each head has
/// an even width and `base` is positive and finite.
template <NodeOrTensor Var>
PRIMITIV_API Var rotary(const Var &x, std::uint32_t heads, std::uint32_t first_position = 0, float base = 10000);
/// The same with positions that start at 0 in each packed sequence. Also throws unless `x` has the packing's length,
/// and their batch sizes are equal or 1.
template <NodeOrTensor Var>
PRIMITIV_API Var rotary(const Var &x, std::uint32_t heads, const Packing &packing, float base = 10000);

}  // namespace primitiv::functions
