// Reductions over a few elements, such as the taps of a small window, written out as a chain of maps. Unlike a REDUCE
// instruction, such a chain is a plain loop, which reads each of its views where it lies.
#pragma once

#include <vector>

#include "primitiv/tensor/ops/traced_call.h"

namespace primitiv::ops {

/// A longer chain would need more loads than one kernel may have.
inline constexpr u32 MOST_UNROLLED = 10;

/// The axes from `first` to `last` of views that are reduced together. If they have few elements, `parts` gives a slice
/// for each, and otherwise the whole view. The caller computes a term from each part, and `reduce` combines the terms.
struct Unrolled {
  std::vector<Tensor> parts(const Tensor &x) const {
    std::vector<Tensor> all{x};
    // A trace would share the gradient of a maximum among tied terms, where a reduction gives it to the first.
    if (is_tracing() || x.shape().lower_volume(last + 1) / x.shape().lower_volume(first) > MOST_UNROLLED) return all;
    for (u32 axis = last + 1; axis-- > first;) {
      std::vector<Tensor> slices;
      for (const Tensor &part : all) {
        for (u32 i = 0; i < part.shape()[axis]; ++i) slices.push_back(slice(part, axis, i, i + 1));
      }
      all = std::move(slices);
    }
    return all;
  }

  Tensor reduce(Op op, const std::vector<Tensor> &terms) const {
    Tensor result = ops::reduce(op, terms[0], first, last);
    for (std::size_t i = 1; i < terms.size(); ++i) result = map(op, result, terms[i]);
    return result;
  }

  u32 first, last;
};

}  // namespace primitiv::ops
