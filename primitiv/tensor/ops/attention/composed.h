// Attention composed of products and maps. It defines the meaning, and serves devices that have no kernel for it.
#pragma once

#include "primitiv/tensor/ops/attention/call.h"

namespace primitiv::ops {

AttentionResult composed_attention(const AttentionCall &call);

/// If `forward` has saved nothing, the attention weights are computed again. Gradients that are not wanted are invalid.
AttentionGradients composed_attention_gradients(const AttentionCall &call, const AttentionResult &forward,
                                                const Tensor &gy, const WantedGradients &wanted);

}  // namespace primitiv::ops
