// Lets a back end run a matrix product with its operands in the other order.
#pragma once

#include <utility>

#include "primitiv/plan/plan.h"

namespace primitiv::plan {

/// A step with the same results and the same epilogue; see `Product::transposed`.
inline ProductStep transposed(ProductStep step) {
  step.product = step.product.transposed();
  std::swap(step.a, step.b);
  std::swap(step.a_type, step.b_type);
  step.a_is_input = false;
  return step;
}

}  // namespace primitiv::plan
