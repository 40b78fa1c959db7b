// Products of a shared matrix with samples whose dim 0 is not the fastest in memory, such as transposed sequences or
// planar images with their channels permuted to the front. To become the columns of one product, they would have to be
// copied. As a batch of transposed matrices, they are read where they lie.
#pragma once

#include "primitiv/tensor/ops/ops.h"

namespace primitiv::ops {

/// `matrix` times each sample, in the layout of the samples. Invalid if they do not lie so, or have few columns.
Tensor matmul_transposed_samples(const Tensor &matrix, const Tensor &samples);

/// The product of each sample of `a` with the transpose of that of `b`, over all their columns. Their sum is a weight's
/// gradient. Invalid unless both lie so, and these products are smaller than copies would be.
Tensor outer_products_of_transposed_samples(const Tensor &a, const Tensor &b);

}  // namespace primitiv::ops
