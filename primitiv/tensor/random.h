// Random tensors, made from a device's uniform draws.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// Each takes the one or two numbers of the public function of its name.
enum class Distribution : std::uint8_t { BERNOULLI, UNIFORM, NORMAL, LOG_NORMAL, GUMBEL };

/// As in "random::normal".
const char *name_of(Distribution distribution);
/// Throws unless the distribution can take these numbers.
void check_distribution(Distribution distribution, float a, float b);
Tensor sample(Device &device, const Shape &shape, Distribution distribution, float a, float b);

}  // namespace primitiv::ops
