// Attention as one instruction, for the devices that have a kernel for it.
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

/// Each has the shape of its operand, with the whole batch. The bias's has every size.
struct AttentionGradients {
  Tensor q, k, v, bias;
};

/// [value width, heads, queries], with what the gradient needs; or nothing if the device has no kernel for this call.
struct Attended {
  Tensor y, whole;
};
std::optional<Attended> attend(const AttentionCall &call);

/// Whether the device has kernels for the gradient too. They are built only now, since inference needs none.
bool can_attend_gradient(const AttentionCall &call, bool wants_bias);
AttentionGradients attend_gradient(const AttentionCall &call, const Tensor &whole, const Tensor &gy, bool wants_bias);

}  // namespace primitiv::ops
