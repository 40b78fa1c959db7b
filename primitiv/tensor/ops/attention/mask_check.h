// The check of attention's masks. PyTorch also has additive masks, in which 0 shows a key, and they mean the opposite
// of ours. Each of them either holds a negative number or is all zeros, so refusing both leaves none to be misread.
#pragma once

#include "primitiv/tensor/tensor.h"

namespace primitiv::ops {

/// Fails unless `mask` holds only 0 and 1, and at least one 1: at once if the host has it, and otherwise on the device.
void check_mask(const Tensor &mask);

}  // namespace primitiv::ops
