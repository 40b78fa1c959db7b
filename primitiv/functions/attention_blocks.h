// Attention composed of products and maps: its meaning, and its path on devices without a kernel for it.
#pragma once

#include "primitiv/core/ops_attention.h"

namespace primitiv::detail {

/// [value width, heads, queries]. Appends to `saved` what the gradient needs.
Tensor attend_in_blocks(const ops::AttentionCall &call, std::vector<Tensor> &saved);

/// Those of the queries, keys and values are rounded to their `types`, and left invalid where they are not `wanted`.
struct WantedGradients {
  std::array<bool, 4> wanted;
  std::array<ops::Type, 3> types;
};
ops::AttentionGradients attend_gradient_in_blocks(const ops::AttentionCall &call, std::span<const Tensor> saved,
                                                  const Tensor &y, const Tensor &gy, const WantedGradients &wishes);

}  // namespace primitiv::detail
