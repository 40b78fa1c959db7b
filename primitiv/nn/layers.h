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

/// Layers, and the helpers of a training loop.
namespace primitiv::nn {

class LoRA;

/// A fully connected layer, which computes weight x + bias.
class PRIMITIV_API Linear : public Model {
 public:
  /// Draws the parameters uniformly within 1 / sqrt(inputs) of 0. Throws on a size of 0.
  Linear(std::uint32_t inputs, std::uint32_t outputs, bool with_bias = true);
  /// {inputs, ...} gives {outputs, ...}. Throws if dim 0 has another size.
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  Parameter weight;  ///< {outputs, inputs}.
  Parameter bias;    ///< {outputs}, or invalid if the layer has no bias.

 private:
  friend class LoRA;

  detail::Handle<LoRA> adapter_;
};

/// A low-rank adapter (Hu et al., 2021). While it lives, its layer adds `alpha / rank * lora_B(lora_A(x))`, which is 0
/// at first. The layer is not one of its submodels, so the adapter is trained and saved alone. Its files record alpha,
/// and loading one into an adapter with another alpha throws. The members have PEFT's names.
class PRIMITIV_API LoRA : public Model {
 public:
  /// Attaches the adapter to the layer, and freezes the layer. Throws if it has an adapter already, the rank is 0 or
  /// alpha is not finite.
  LoRA(Linear &layer, std::uint32_t rank, float alpha);
  /// Adds what has been learnt to the layer's weight, and zeroes `lora_B`. A 16-bit weight becomes F32, since it could
  /// not hold a small change. The layer stays frozen. Throws if it is gone, or within a `MovingAverage::Scope`.
  void merge();

  Linear lora_A;  ///< From the layer's inputs to the rank.
  Linear lora_B;  ///< From the rank to the layer's outputs.

 private:
  friend class Linear;

  detail::Handle<Linear> layer_;
  float scale_;
};

/// A table with a trainable vector for each id below `vocabulary`.
class PRIMITIV_API Embedding : public Model {
 public:
  /// Draws the vectors from the standard normal distribution. Throws on a size of 0.
  Embedding(std::uint32_t vocabulary, std::uint32_t width);
  /// The vectors of the ids as {width, length}, with a sample for every `length` ids. Throws as `functions::embedding`
  /// does.
  template <NodeOrTensor Var>
  Var lookup(const std::vector<std::uint32_t> &ids, std::uint32_t length = 1);
  /// As `lookup`, for U32 ids {length} on the device, whose batch the result takes.
  template <NodeOrTensor Var>
  Var operator()(const Var &ids);

  Parameter weight;  ///< {width, vocabulary}.
};

/// Layer normalisation: `functions::layer_norm` over dim 0.
class PRIMITIV_API LayerNorm : public Model {
 public:
  /// Starts with a weight of 1 and a bias of 0. Throws if the width is 0.
  explicit LayerNorm(std::uint32_t width, bool with_bias = true, float eps = 1e-5f);
  /// Normalises each column of `x` {width, ...}, and keeps its shape. Throws if dim 0 has another size.
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  Parameter weight;  ///< The gain, {width}.
  Parameter bias;    ///< {width}, or invalid if the layer has no bias.

 private:
  float eps_;
};

/// Root mean square normalisation: `functions::rms_norm` over dim 0.
class PRIMITIV_API RMSNorm : public Model {
 public:
  /// Starts with a weight of 1. Throws if the width is 0.
  explicit RMSNorm(std::uint32_t width, float eps = std::numeric_limits<float>::epsilon());
  /// Normalises each column of `x` {width, ...}, and keeps its shape. Throws if dim 0 has another size.
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  Parameter weight;  ///< The gain, {width}.

 private:
  float eps_;
};

/// Group normalisation: `functions::group_norm` as a layer.
class PRIMITIV_API GroupNorm : public Model {
 public:
  /// Starts with a weight of 1 and a bias of 0. Throws unless the groups divide the channels.
  GroupNorm(std::uint32_t groups, std::uint32_t channels, float eps = 1e-5f);
  /// Normalises `x` {..., channels}, and keeps its shape. Throws if it has another number of channels.
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  Parameter weight;  ///< The gain of each channel, {channels}.
  Parameter bias;    ///< The bias of each channel, {channels}.

 private:
  std::uint32_t groups_;
  float eps_;
};

/// The settings of BatchNorm.
struct BatchNormOptions {
  std::uint32_t dim = 2;  ///< Where the channels are: 2 in images, 0 in vectors and sequences.
  float momentum = 0.1f;  ///< The weight of each new batch in the running statistics.
  float eps = 1e-5f;      ///< Added to the variance before its square root is taken.
};

/// Batch normalisation: `functions::batch_norm` as a layer, with running statistics for evaluation.
class PRIMITIV_API BatchNorm : public Model {
 public:
  /// Starts with a weight and a variance of 1, and a bias and a mean of 0. Throws on a setting out of range.
  explicit BatchNorm(std::uint32_t channels, const BatchNormOptions &options = {});
  /// Normalises each channel, and keeps the shape. In training mode it uses the batch's statistics and updates the
  /// running ones, and throws if a channel has only one element. In evaluation mode it uses the running statistics.
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

  Parameter weight;        ///< The gain of each channel, {channels}.
  Parameter bias;          ///< The bias of each channel, {channels}.
  Parameter running_mean;  ///< {channels}. It is saved, but never trained.
  Parameter running_var;   ///< {channels}. It is saved, but never trained.

 private:
  BatchNormOptions options_;
};

/// Dropout as a layer, which follows the model's training mode.
class PRIMITIV_API Dropout : public Model {
 public:
  /// `rate` is the probability that an element is dropped. Throws unless 0 <= rate <= 1.
  explicit Dropout(float rate = 0.5f);
  /// `functions::dropout` in training mode, and `x` itself in evaluation mode.
  template <NodeOrTensor Var>
  Var operator()(const Var &x);

 private:
  float rate_;
};

}  // namespace primitiv::nn
