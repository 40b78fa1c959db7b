// Some primitives have a kernel of their own on some devices, and a twin that is composed of other primitives. Each of
// them chooses in the same way:
//
//   if (!has_fused_kernel(device, description)) return composed(...);
#pragma once

#include "primitiv/tensor/internals.h"

namespace primitiv::ops {

/// `kernel` is a plan::Attention, a plan::Sorting or a depthwise plan::Product.
template <typename Kernel>
bool has_fused_kernel(const Device &device, const Kernel &kernel) {
  // A trace must see inside a primitive, and the gradient checker replays the instructions in float64.
  if (detail::context.trace != nullptr || !detail::may_take_fast_path()) return false;
  const plan::Backend &backend = detail::TensorInternals::runtime(device)->backend();
  if constexpr (std::same_as<Kernel, plan::Attention>) {
    return backend.supports_attention(kernel);
  } else if constexpr (std::same_as<Kernel, plan::Sorting>) {
    return backend.supports_sort();
  } else {
    return backend.depthwise_parts(kernel) > 0;
  }
}

}  // namespace primitiv::ops
