// Functions of a value that draw random numbers. sources.h has those that make a value from nothing.
#pragma once

#include <cstdint>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// If enabled, zeroes each element with probability `rate` and scales the rest by 1 / (1 - rate). Throws unless the
/// rate is in [0, 1].
template <NodeOrTensor Var>
PRIMITIV_API Var dropout(const Var &x, float rate, bool enabled);

namespace random {

/// A U32 index along `dim`, which becomes 1, drawn with the probabilities `softmax(logits, dim)`. Throws if dim >= 8.
/// Logits that hold NaN, or whose maximum is infinite, make the next read, wait or save throw.
template <NodeOrTensor Var>
PRIMITIV_API Var categorical(const Var &logits, std::uint32_t dim);

/// The settings for sampling a token, which apply in this order. Logits that are nearly tied at a limit are all kept.
struct SamplingOptions {
  float temperature = 1;    ///< Divides the logits; 0 takes the largest.
  std::uint32_t top_k = 0;  ///< Unless 0, only this many of the largest logits can be drawn.
  float top_p = 1;          ///< Only the fewest of the largest whose probabilities add up to this can be drawn.
};

/// As `categorical` without options, and all on the device. Throws if the temperature is negative or not finite, or
/// `top_p` is outside (0, 1].
template <NodeOrTensor Var>
PRIMITIV_API Var categorical(const Var &logits, std::uint32_t dim, const SamplingOptions &options);

}  // namespace random

}  // namespace primitiv::functions
