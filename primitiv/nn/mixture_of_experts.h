// A sparse mixture of experts, which takes the place of a transformer's feed-forward network.
#pragma once

#include <cstdint>

#include "primitiv/nn/layers.h"

namespace primitiv::nn {

/// The settings of MixtureOfExperts.
struct MixtureOfExpertsOptions {
  std::uint32_t top_k = 2;  ///< The number of experts that each token is sent to.
  /// Whether the weights of a token's experts are scaled to add up to 1. With one expert for each token they never are,
  /// since the router would get no gradient.
  bool normalize = true;
  bool gated = true;  ///< Whether an expert is down(silu(gate x) * up x), or else down(gelu(up x)).
};

/// A router sends each token to the experts with the highest scores, and their results are added up with the router's
/// softmax as weights. No token is dropped. The routing stays on the device, so every step has the same plan.
class PRIMITIV_API MixtureOfExperts : public Model {
 public:
  /// The layer's output, with a loss that keeps the experts equally busy.
  template <NodeOrTensor Var>
  struct Result {
    Var output;  ///< In the shape of the input.
    /// The Switch Transformer's load-balancing loss, an F32 scalar over all tokens of the batch. It is 1 if the load is
    /// even, and grows as it gathers on few experts. Add about 0.01 times it to the training loss.
    Var balance_loss;
  };

  /// Each expert has `hidden` units and no biases. Throws on a size of 0, on over 4,096 experts, or unless 1 <= top_k
  /// <= experts.
  MixtureOfExperts(std::uint32_t width, std::uint32_t hidden, std::uint32_t experts,
                   const MixtureOfExpertsOptions &options = {});
  /// Treats each column of `x` {width, ...} as a token, and keeps the shape. Throws if the width differs, or if the
  /// batch's tokens times top_k exceed 2^24.
  template <NodeOrTensor Var>
  Var operator()(const Var &x);
  /// The same output, and the load-balancing loss.
  template <NodeOrTensor Var>
  Result<Var> with_balance_loss(const Var &x);

  Linear router;   ///< From the width to a score for each expert, without a bias.
  Parameter gate;  ///< {width, hidden, experts}, which is PyTorch's [experts, hidden, width]. Invalid unless gated.
  Parameter up;    ///< Likewise {width, hidden, experts}.
  Parameter down;  ///< {hidden, width, experts}.

 private:
  template <NodeOrTensor Var>
  Result<Var> route(const Var &x, bool wants_loss);

  MixtureOfExpertsOptions options_;
};

}  // namespace primitiv::nn
