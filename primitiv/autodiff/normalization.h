// Normalisations. Each saves only its statistics, and its gradient recomputes the normalised values.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

/// Layer normalisation, or RMS normalisation if it is not `centred`. The arguments are x, the gain, whose dims are
/// those to normalise over, and perhaps a bias.
struct LayerNorm {
  bool centred;
  float eps;

  static constexpr std::array ATTRIBUTES{"", "eps"};
  static Traits traits() { return {.keep = KEEP_X0 | KEEP_X1, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// Normalises each of `groups` runs of the channels, which lie along `dim`, within each sample.
struct GroupNorm {
  enum Argument : std::uint8_t { X, GAIN, BIAS };

  u32 dim, groups;
  float eps;

  static constexpr std::array ATTRIBUTES{"", "groups", "eps"};
  static Traits traits() {
    return {.keep = KEEP_X0 | KEEP_X1, .batching = Batching::BY_SAMPLE, .shared_arguments = 1 << GAIN | 1 << BIAS};
  }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// The mean and the variance of each index along `dim`.
struct BatchMoments {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.keep = KEEP_X | KEEP_Y}; }
  void forward(Forward &f, std::span<Tensor> results) const;
  void backward(Backward &b) const;
};

struct BatchNorm {
  enum Argument : std::uint8_t { X, GAIN, BIAS, MEAN, VARIANCE };

  u32 dim;
  float eps;

  static constexpr std::array ATTRIBUTES{"dim", "eps"};
  static Traits traits() { return {.keep = KEEP_X}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

}  // namespace primitiv::autodiff
