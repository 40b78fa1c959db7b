// What matrix products and convolutions share.
#pragma once

#include "primitiv/tensor/internals.h"

namespace primitiv::ops {

/// `x` in the type that a product takes it in.
Tensor factor(const Tensor &x);
/// As the backend's, for these factors.
u32 least_tensor_side(const Tensor &a, const Tensor &b);
/// How BLAS would describe the first two axes, if it could.
std::optional<plan::Matrix> as_matrix(const Tensor &x);
Tensor record_product(const Shape &shape, const plan::Product &product, const Tensor &a, const Tensor &b);

}  // namespace primitiv::ops
