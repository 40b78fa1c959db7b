// What a device may trade for speed in its products.
#pragma once

namespace primitiv {

/// The arithmetic of matrix products and convolutions. Storage is always float32.
enum class Precision {
  FP32,    ///< Plain float32.
  TF32X3,  ///< Tensor cores, three products of split operands: float32-level error.
  TF32,    ///< Tensor cores, operands cut to 10 bits of mantissa.
};

}  // namespace primitiv
