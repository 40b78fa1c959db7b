// Functions of a value that draw random numbers. sources.h has those that make a value from nothing.
#pragma once

#include <cstdint>

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// If enabled, zeroes each element with probability `rate` and scales the rest by 1 / (1 - rate). Throws unless the
/// rate is in [0, 1].
template <NodeOrTensor Var>
Var dropout(const Var &x, float rate, bool enabled);

namespace random {

/// A U32 index along `dim`, which becomes 1, drawn with the probabilities `softmax(logits, dim)`. Throws if dim >= 8.
/// Logits that hold NaN, or whose maximum is infinite, make the next read, wait or save throw.
template <NodeOrTensor Var>
Var categorical(const Var &logits, std::uint32_t dim);

/// They apply in this order. Logits that all but tie at a limit are all kept.
struct SamplingOptions {
  float temperature = 1;    ///< Divides the logits; 0 takes the largest.
  std::uint32_t top_k = 0;  ///< Unless 0, only so many of the largest can be drawn,
  float top_p = 1;          ///< and of those only the fewest whose probabilities add up to this.
};

/// As `categorical` without options, and all on the device. Throws if the temperature is negative or not finite, or
/// `top_p` is outside (0, 1].
template <NodeOrTensor Var>
Var categorical(const Var &logits, std::uint32_t dim, const SamplingOptions &options);

}  // namespace random

}  // namespace primitiv::functions
