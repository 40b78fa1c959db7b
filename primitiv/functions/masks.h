// Attention's masks, in which 0 hides a key. PyTorch also has additive ones, in which 0 shows a key and -infinity hides
// it. One of those is refused where the host can see it without a wait at every step, and elsewhere read as it is
// meant.
#pragma once

#include "primitiv/core/tensor.h"

namespace primitiv::detail {

/// 0 where `mask` hides a key, and nowhere else. Throws if it is seen to be additive.
Tensor visibility(const Tensor &mask);

}  // namespace primitiv::detail
