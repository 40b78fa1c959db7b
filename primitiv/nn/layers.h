// The basic layers. Each is a Model that is called on a Node or a Tensor. Its parameters are made on the default
// device, and have the names and the first values of PyTorch's layer. A constructor throws on a size of 0 or a setting
// out of range, and a call on an argument that does not fit the parameters.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "primitiv/graph/graph.h"
#include "primitiv/model/model.h"
#include "primitiv/nn/convolutions.h"

namespace primitiv::nn {

class LoRA;

/// {inputs, ...} gives {outputs, ...}.
class Linear : public Model {
 public:
  Linear(std::uint32_t inputs, std::uint32_t outputs, bool with_bias = true);
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  Parameter weight, bias;  ///< {outputs, inputs} and {outputs}. A bias that was not asked for is invalid.

 private:
  friend class LoRA;

  detail::Handle<LoRA> adapter_;
};

/// A low-rank adapter (Hu et al., 2021). While it lives, its layer adds `alpha / rank * lora_B(lora_A(x))`, which is 0
/// at first. The layer is no member, so the adapter is trained and saved alone. Its files record alpha, and loading
/// one into an adapter with another alpha throws.
class LoRA : public Model {
 public:
  /// Freezes the layer. Throws if it has an adapter already, the rank is 0 or alpha is not finite.
  LoRA(Linear &layer, std::uint32_t rank, float alpha);
  /// Adds what has been learnt to the layer's weight, and zeroes `lora_B`. A 16-bit weight becomes F32, since it could
  /// not hold a small change. The layer stays frozen. Throws if it is gone, or within a `MovingAverage::Scope`.
  void merge();

  Linear lora_A, lora_B;  ///< From the inputs to the rank, and from there to the outputs. The names are PEFT's.

 private:
  friend class Linear;

  detail::Handle<Linear> layer_;
  float scale_;
};

/// A vector for each id below `vocabulary`.
class Embedding : public Model {
 public:
  Embedding(std::uint32_t vocabulary, std::uint32_t width);
  /// As `functions::embedding`: {width, length}, with a sample for every `length` ids.
  template <NodeOrTensor Var>
  Var lookup(const std::vector<std::uint32_t> &ids, std::uint32_t length = 1);
  /// The same for {length} ids on the device.
  template <NodeOrTensor Var>
  Var operator()(const Var &ids);

  Parameter weight;  ///< {width, vocabulary}.
};

/// `functions::layer_norm` over dim 0.
class LayerNorm : public Model {
 public:
  explicit LayerNorm(std::uint32_t width, bool with_bias = true, float eps = 1e-5f);
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  Parameter weight, bias;  ///< Both {width}.

 private:
  float eps_;
};

/// `functions::rms_norm` over dim 0.
class RMSNorm : public Model {
 public:
  explicit RMSNorm(std::uint32_t width, float eps = std::numeric_limits<float>::epsilon());
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  Parameter weight;  ///< {width}.

 private:
  float eps_;
};

/// `functions::group_norm`. Throws unless the groups divide the channels.
class GroupNorm : public Model {
 public:
  GroupNorm(std::uint32_t groups, std::uint32_t channels, float eps = 1e-5f);
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  Parameter weight, bias;  ///< Both {channels}.

 private:
  std::uint32_t groups_;
  float eps_;
};

struct BatchNormOptions {
  std::uint32_t dim = 2;  ///< Where the channels are: 2 in images, 0 in vectors and sequences.
  float momentum = 0.1f;  ///< The weight of each new batch in the running statistics.
  float eps = 1e-5f;
};

/// `functions::batch_norm`. In training mode a call uses the batch's statistics and folds them into the running ones;
/// it throws if a channel has only one element. In evaluation mode it uses the running statistics.
class BatchNorm : public Model {
 public:
  explicit BatchNorm(std::uint32_t channels, const BatchNormOptions &options = {});
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  Parameter weight, bias, running_mean, running_var;  ///< All {channels}. The last two are saved but never trained.

 private:
  BatchNormOptions options_;
};

/// `functions::dropout` in training mode, and nothing in evaluation mode. Throws unless 0 <= rate <= 1.
class Dropout : public Model {
 public:
  explicit Dropout(float rate = 0.5f);
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

 private:
  float rate_;
};

}  // namespace primitiv::nn
