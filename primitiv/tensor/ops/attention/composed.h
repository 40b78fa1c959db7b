// Attention composed of products and maps: its meaning, and its path on devices without a kernel for it.
#pragma once

#include "primitiv/graph/function.h"
#include "primitiv/tensor/ops/attention/fused.h"

namespace primitiv::detail {

/// [value width, heads, queries]. Saves two tensors for each block of queries.
Tensor attend_in_blocks(const ops::AttentionCall &call, const Forward &saver);

/// The gradients that are wanted, each with the type to round it to. The others are left invalid.
struct WantedGradients {
  std::optional<Type> q, k, v;
  bool bias;
};
ops::AttentionGradients attend_gradient_in_blocks(const ops::AttentionCall &call, std::span<const Tensor> saved,
                                                  const Tensor &y, const Tensor &gy, const WantedGradients &wanted);

/// The same after `ops::attend`, which gave `whole`. The device's kernels compute it, if they build. The gradient of a
/// bias that is much smaller than the scores is still taken in blocks.
ops::AttentionGradients attend_gradient_after_fused(const ops::AttentionCall &call, const Tensor &whole,
                                                    const Tensor &y, const Tensor &gy, const WantedGradients &wanted);

}  // namespace primitiv::detail
