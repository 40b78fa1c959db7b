// Attention and its gradient as one instruction each, for the devices that have kernels for them.
#pragma once

#include "primitiv/tensor/ops/attention/call.h"

namespace primitiv::ops {

/// What the kernels must do for this call. The strides are left open.
plan::Attention forward_kernel(const AttentionCall &call);
plan::Attention gradient_kernel(const AttentionCall &call, bool with_bias_gradient);

AttentionResult fused_attention(const AttentionCall &call);
/// `saved` is the tensor that `fused_attention` has saved. The bias's gradient has all heads and samples.
AttentionGradients fused_attention_gradients(const AttentionCall &call, const plan::Attention &kernel,
                                             const Tensor &saved, const Tensor &gy);

}  // namespace primitiv::ops
