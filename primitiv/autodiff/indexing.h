// Operations that read or add at indices, and sorting, which gives indices.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

/// Reads each sample at an id of its own along `dim`.
struct Pick {
  u32 dim;
  SampleIds ids;

  static constexpr std::array ATTRIBUTES{"dim", "ids"};
  Traits traits() const { return lookup_traits(ids, KEEP_NONE); }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// Reads along `axis` at ids from the host, and gives the result this shape.
struct Lookup {
  u32 axis;
  std::vector<u32> ids;
  Shape shape;

  static constexpr std::array ATTRIBUTES{"", "ids", ""};
  static Traits traits() { return {}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// Reads argument 0 at the indices in argument 1.
struct Gather {
  u32 dim;

  static constexpr std::array ATTRIBUTES{"dim"};
  static Traits traits() { return {.keep = KEEP_X1}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

/// Adds argument 0 at the indices in argument 1, into zeros with `size` along `dim`.
struct ScatterAdd {
  u32 dim, size;

  static constexpr std::array ATTRIBUTES{"dim", "size"};
  static Traits traits() { return {.keep = KEEP_X1}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

struct OneHot {
  u32 dim, size;

  static constexpr std::array ATTRIBUTES{"dim", "size"};
  static Traits traits() { return {}; }
  Tensor forward(Forward &f) const;
};

/// The indices of the first `kept` elements along `dim` in sorted order.
struct ArgSort {
  u32 dim, kept;
  bool descending;

  static constexpr std::array ATTRIBUTES{"dim", "k", "descending"};
  static Traits traits() { return {}; }
  Tensor forward(Forward &f) const;
};

/// The derivative rule of `ops::gather`, whose table is argument 0. Every operation that gathers uses it.
void gather_backward(Backward &b, const Tensor &gy, const Tensor &codes, u32 axis);
/// That of `ops::scatter_add`, and with COPY of `ops::put`. The arguments are the base, the values and the index codes.
void scatter_backward(Backward &b, Op op, u32 axis);

}  // namespace primitiv::autodiff
