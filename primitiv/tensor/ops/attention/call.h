// The arguments and results of attention, which its fused and its composed form have in common.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "primitiv/plan/attention.h"
#include "primitiv/tensor/internals.h"

namespace primitiv::ops {

/// One plan serves all numbers of keys that have the same capacity, and a key-value cache has room for so many.
inline u32 key_capacity(u32 keys) { return std::max(std::bit_ceil(keys), 256U); }

/// A mask or a bias without the dims along which its view only repeats elements, so that work on it stays small.
inline Tensor without_repeats(Tensor x) {
  for (const u32 axis : {0U, 1U, 2U, BATCH}) {
    if (detail::TensorInternals::strides(x)[axis] == 0) x = slice(x, axis, 0, 1);
  }
  return x;
}

/// One call of attention, with its sizes checked.
struct AttentionCall {
  Tensor q, k, v;  ///< [width, heads, length]. `q` has the whole batch. Each head of keys serves some consecutive ones.
  Tensor mask = {}, bias = {};  ///< [keys, queries, heads], where any size may be 1; or invalid.
  /// [2, queries], or invalid. Each query sees only the keys from its first index code up to its second. Neither
  /// decreases from one query to the next. The fused kernels take only the bounds of packed sequences.
  Tensor key_ranges = {};
  u32 before, after;  ///< As in plan::Attention.
  float scale, softcap = 0, dropout = 0;
  Type type;       ///< Of the result, and of what its products take.
  Draw draw = {};  ///< Of the dropout.
};

struct AttentionResult {
  /// The fused kernel saves one tensor, which is all that it has written. The composed form saves two for each block of
  /// queries, or none.
  bool is_fused() const { return saved.size() == 1; }

  Tensor y;                   ///< [value width, heads, queries].
  std::vector<Tensor> saved;  ///< What the gradient needs.
};

/// The gradients to compute, each with the type to round it to.
struct WantedGradients {
  std::optional<Type> q, k, v;
  bool bias;
};

/// Each has the shape of its operand, with the whole batch. The bias's may have yet to be summed to its shape.
struct AttentionGradients {
  Tensor q, k, v, bias;
};

}  // namespace primitiv::ops
