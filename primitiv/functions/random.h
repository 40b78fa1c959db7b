// What language models need beside attention: rotary positions, and sampling.
#pragma once

#include "primitiv/graph/graph.h"

namespace primitiv::functions {

/// `x` {width, length} with rotary positions from `first_position` on. In each of its `heads`, element i and its
/// partner in the second half turn by the position times `base`^(-2 i / the head's width). Throws unless each head has
/// an even width and `base` is positive and finite.
template <NodeOrTensor Var>
Var rotary(const Var &x, std::uint32_t heads, std::uint32_t first_position = 0, float base = 10000);

namespace random {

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
