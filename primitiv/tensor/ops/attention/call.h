// The arguments and results of attention, which its fused and its composed form have in common.
#pragma once

#include <optional>

#include "primitiv/plan/attention.h"
#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// One call of attention, with its sizes checked.
struct AttentionCall {
  Tensor q, k, v;  ///< [width, heads, length]. `q` has the whole batch. Each head of keys serves some consecutive ones.
  Tensor mask, bias;  ///< [keys, queries, heads], where any size may be 1; or invalid.
  u32 before, after;  ///< As in plan::Attention.
  float scale, dropout;
  Type type;                ///< Of the result, and of what its products take.
  std::vector<Draw> draws;  ///< For each DRAWN_QUERIES queries, if there is dropout.
};

struct AttentionResult {
  /// The fused kernel saves one tensor, which is all that it has written. The composed form saves two for each block of
  /// queries.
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
