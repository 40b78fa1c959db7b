// Operations that combine the elements along an axis.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

/// The sum (ADD), the maximum or the minimum over the axes from `first` to `last`. The gradient of an extreme goes to
/// the first element that attains it.
struct Reduce {
  Op op;
  u32 first, last;

  static constexpr std::array ATTRIBUTES{"", "dim", ""};
  Traits traits() const {
    constexpr std::uint8_t OF_EXTREME = KEEP_X | KEEP_Y, OF_SUM = KEEP_NONE;
    return {.keep = op == Op::ADD ? OF_SUM : OF_EXTREME, .batching = by_sample_unless(last == BATCH)};
  }
  Tensor forward(Forward &f) const { return ops::reduce(op, f.x(0), first, last); }
  void backward(Backward &b) const;
};

/// The first index at which the argument attains its MAX or its MIN.
struct IndexOfExtreme {
  Op op;
  u32 dim;

  static constexpr std::array ATTRIBUTES{"", "dim"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
};

struct CumulativeSum {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// For each index below `size`, the largest of the elements along `dim` that have it in argument 1.
struct ScatterMax {
  u32 dim, size;

  static constexpr std::array ATTRIBUTES{"dim", "size"};
  static Traits traits() { return {.batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

}  // namespace primitiv::autodiff
