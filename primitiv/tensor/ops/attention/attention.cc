#include "primitiv/tensor/ops/attention/attention.h"

#include "primitiv/tensor/ops/attention/composed.h"
#include "primitiv/tensor/ops/attention/fused.h"
#include "primitiv/tensor/ops/fused_kernels.h"

namespace primitiv::ops {
namespace {

/// The fused gradient of a bias that differs by query stores a number for every score. That is faster, but if many
/// heads and samples share the bias, it is worth the memory only up to some length. The gradient of a bias that is the
/// same for all keys is 0.
bool is_bias_worth_fusing(const AttentionCall &call) {
  constexpr u32 LONGEST_FOR_ANY = 1024, MOST_SHARERS = 16;
  constexpr std::uint64_t MOST_SCORES = 1U << 31;
  const Shape bias = call.bias.shape(), q = call.q.shape();
  if (bias[0] == 1 || bias[1] == 1) return bias[0] > 1;
  const std::uint64_t scores = std::uint64_t{bias[0]} * bias[1] * q[1] * q.batch();
  return scores <= MOST_SCORES && (q[2] <= LONGEST_FOR_ANY || scores / bias.size() <= MOST_SHARERS);
}

}  // namespace

AttentionResult attention(const AttentionCall &call) {
  const bool fits_kernel = std::max(call.q.shape()[2], call.k.shape()[2]) < plan::Attention::UNLIMITED;
  if (!fits_kernel || !has_fused_kernel(call.q.device(), forward_kernel(call))) return composed_attention(call);
  return fused_attention(call);
}

AttentionGradients attention_gradients(const AttentionCall &call, const AttentionResult &forward, const Tensor &gy,
                                       const WantedGradients &wanted) {
  if (!forward.is_fused()) return composed_attention_gradients(call, forward, gy, wanted);
  // After a fused forward pass, the composed form computes the attention weights again.
  const AttentionResult result_alone{forward.y, {}};
  const plan::Attention kernel = gradient_kernel(call, wanted.bias && is_bias_worth_fusing(call));
  if (!has_fused_kernel(call.q.device(), kernel)) return composed_attention_gradients(call, result_alone, gy, wanted);
  AttentionGradients gradients = fused_attention_gradients(call, kernel, forward.saved[0], gy);
  if (wanted.bias && !kernel.wants_bias_gradient) {
    gradients.bias = composed_attention_gradients(call, result_alone, gy, {{}, {}, {}, true}).bias;
  }
  return gradients;
}

}  // namespace primitiv::ops
