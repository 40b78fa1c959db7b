// An operand of a host product, for engines that want both of theirs in one layout.
#pragma once

#include <algorithm>

#include "primitiv/devices/blas_engine.h"

namespace primitiv::detail {

/// Its elements are indexed by k and by an outer index: op(A)'s row, or op(B)'s column.
struct BlasOperand {
  const float *values;
  std::size_t outer_stride, k_stride;

  static BlasOperand a_of(const Sgemm &x) {
    return x.transpose_a ? BlasOperand{x.a, x.lda, 1} : BlasOperand{x.a, 1, x.lda};
  }
  static BlasOperand b_of(const Sgemm &x) {
    return x.transpose_b ? BlasOperand{x.b, 1, x.ldb} : BlasOperand{x.b, x.ldb, 1};
  }

  BlasOperand from(std::size_t outer, std::size_t k) const {
    return {values + outer * outer_stride + k * k_stride, outer_stride, k_stride};
  }

  /// Copies element (outer, k) to `to[outer + k * leading]`. A transposition goes in bands that stay in the cache.
  void pack(std::size_t outers, std::size_t depth, float *to, std::size_t leading) const {
    const std::size_t band = outer_stride == 1 ? outers : 8;
    for (std::size_t first = 0; first < outers; first += band) {
      for (std::size_t k = 0, end = std::min(first + band, outers); k < depth; ++k) {
        for (std::size_t i = first; i < end; ++i) to[i + k * leading] = values[i * outer_stride + k * k_stride];
      }
    }
  }
};

}  // namespace primitiv::detail
