// Sequences of different lengths, packed end to end so that little of a batch is padding.
#pragma once

#include <cstdint>
#include <vector>

#include "primitiv/tensor/tensor.h"

namespace primitiv::functions {

/// Tells `attention` and `rotary` where the sequences of a packed batch lie. The lengths are data on the device, so a
/// new packing of the same shape needs no new plan. Make one for each batch, and pass it to every layer.
class PRIMITIV_API Packing {
 public:
  /// Sample i has `length` positions, and starts with sequences of the lengths `lengths[i]`. The positions after those
  /// are padding. A null `device` means the default one. Throws if there are no samples, if `length` is 0, or if the
  /// sequences of a sample are together longer than that.
  Packing(const std::vector<std::vector<std::uint32_t>> &lengths, std::uint32_t length, Device *device = nullptr);

  /// U32 ids {1, length} for each sample: how far each token lies from the start of its sequence, and 0 in padding.
  const Tensor &positions() const { return positions_; }
  /// U32 ids {2, length} for each sample: where each token's sequence begins and ends. In padding, both are where the
  /// padding begins.
  const Tensor &bounds() const { return bounds_; }

 private:
  Tensor positions_, bounds_;
};

}  // namespace primitiv::functions
