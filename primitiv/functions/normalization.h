// Layer, RMS, group and batch normalisation. Variances are biased unless it is said otherwise. Each throws unless eps
// is finite and not negative.
#pragma once

#include <cstdint>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// (x - mean) / sqrt(variance + eps) * gain + bias, over the dims that `gain` has, which must be x's first ones. The
/// bias has the gain's dims, or is absent. Batch sizes must be equal or 1.
template <NodeOrTensor Var>
PRIMITIV_API Var layer_norm(const Var &x, const Var &gain, const Var &bias = Var(), float eps = 1e-5f);
PRIMITIV_REFUSE_MIXING(layer_norm);

/// x / sqrt(mean of x^2 + eps) * gain, over the dims that `gain` has, which must be x's first ones.
template <NodeOrTensor Var>
PRIMITIV_API Var rms_norm(const Var &x, const Var &gain, float eps = 1e-5f);
PRIMITIV_REFUSE_MIXING(rms_norm);

/// Normalises each of `groups` runs of a sample's channels, which are its last dim, and then applies each channel's
/// gain and bias. Throws unless those are {channels}, and the groups divide the channels.
template <NodeOrTensor Var>
PRIMITIV_API Var group_norm(const Var &x, std::uint32_t groups, const Var &gain, const Var &bias, float eps = 1e-5f);
PRIMITIV_REFUSE_MIXING(group_norm);

/// The statistics of each channel, which `batch_moments` gives and `batch_norm` takes.
template <NodeOrTensor Var>
struct Moments {
  Var mean;      ///< The mean, {channels}.
  Var variance;  ///< The biased variance, {channels}.
};
/// The mean and the variance of each channel, which is an index along `dim`, over all other dims and the batch. Throws
/// if dim >= 8.
template <NodeOrTensor Var>
PRIMITIV_API Moments<Var> batch_moments(const Var &x, std::uint32_t dim);

/// (x - mean) / sqrt(variance + eps) * gain + bias for each channel. Throws unless those four are {channels}.
template <NodeOrTensor Var>
PRIMITIV_API Var batch_norm(const Var &x, const Var &gain, const Var &bias, const Moments<Var> &moments,
                            std::uint32_t dim, float eps = 1e-5f);
/// The same with x's own moments.
template <NodeOrTensor Var>
Var batch_norm(const Var &x, const Var &gain, const Var &bias, std::uint32_t dim, float eps = 1e-5f) {
  return batch_norm(x, gain, bias, batch_moments(x, dim), dim, eps);
}
PRIMITIV_REFUSE_MIXING(batch_norm, Moments<Node>);

namespace batch {

/// (x - mean) / sqrt(unbiased variance + 1e-8) over the batch; x itself at batch 1.
template <NodeOrTensor Var>
PRIMITIV_API Var normalize(const Var &x);

}  // namespace batch

}  // namespace primitiv::functions
