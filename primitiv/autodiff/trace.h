// Differentiates a computation on tensors, primitive by primitive, with the same rules that a graph uses. A second
// derivative is the derivative of a backward function, and comes from tracing that function.
#pragma once

#include <optional>

#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::autodiff {

/// While it lives, this thread's primitives note their calls. Traces nest, for derivatives of any order: an outer trace
/// also sees how an inner one computes its gradients.
class Trace {
 public:
  Trace();

  /// A copy of `x` to differentiate by.
  Tensor input(const Tensor &x);
  /// The gradient of each input, given those of the results. An invalid tensor stands for zeros. Throws, blaming
  /// `name`, if the host has read a value that depends on an input.
  std::vector<Tensor> gradients(const char *name, std::span<const Tensor> results,
                                std::span<const Tensor> result_gradients) const;

 private:
  std::optional<std::deque<ops::TracedCall>> own_calls_;  ///< Only the outermost trace has a list.
  const detail::ScopedSetting<std::deque<ops::TracedCall> *> setting_;
  std::size_t first_call_;
  std::vector<Tensor> inputs_;
};

/// `compute()`, which must be a new value that depends on `x` alone. A trace does not look inside it, and takes the
/// gradient of `x` from `gradient(y, gy)`.
template <typename Compute, typename Gradient>
Tensor with_gradient(const Tensor &x, const Compute &compute, const Gradient &gradient) {
  if (!ops::is_tracing()) return compute();
  const auto rule = [gradient](std::size_t /*operand*/, const Tensor &y, const Tensor &gy) { return gradient(y, gy); };
  return ops::note_composed_call(ops::traced::Composite{rule}, {x}, compute);
}

}  // namespace primitiv::autodiff
