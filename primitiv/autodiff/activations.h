// Activation functions that are more than one row of the table of scalar operations.
#pragma once

#include "primitiv/autodiff/operation.h"

namespace primitiv::autodiff {

struct Elu {
  float alpha;

  static constexpr std::array ATTRIBUTES{"a"};
  static Traits traits() { return {.keep = KEEP_X, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

struct Gelu {
  static Traits traits() { return {.keep = KEEP_X, .batching = Batching::BY_SAMPLE}; }
  static Tensor forward(Forward &f);
  static void backward(Backward &b);
};

/// x sigmoid(u). For SiLU u is x, and for the tanh approximation of GELU it is a cubic polynomial of x.
struct SigmoidGated {
  bool is_gelu;

  static constexpr std::array ATTRIBUTES{""};
  static Traits traits() { return {.keep = KEEP_X, .batching = Batching::BY_SAMPLE}; }
  Tensor forward(Forward &f) const;
  void backward(Backward &b) const;
};

}  // namespace primitiv::autodiff
