// The base of the rules that give parameters their first values.
#pragma once

#include "primitiv/tensor/tensor.h"

namespace primitiv {

/// A rule for a parameter's first value.
class PRIMITIV_API Initializer {
 public:
  Initializer() = default;
  Initializer(const Initializer &) = delete;
  Initializer &operator=(const Initializer &) = delete;
  virtual ~Initializer() = default;

  /// Overwrites every element of `x`, and keeps its shape and device.
  virtual void apply(Tensor &x) const = 0;
};

}  // namespace primitiv
