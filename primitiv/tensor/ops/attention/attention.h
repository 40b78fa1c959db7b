// Scaled dot-product attention and its gradient, as a fused kernel where the device has one and otherwise composed.
#pragma once

#include "primitiv/tensor/ops/attention/call.h"

namespace primitiv::ops {

AttentionResult attention(const AttentionCall &call);

/// `forward` is what `attention` gave for the same call, and `gy` the gradient of its result.
AttentionGradients attention_gradients(const AttentionCall &call, const AttentionResult &forward, const Tensor &gy,
                                       const WantedGradients &wanted);

}  // namespace primitiv::ops
