// What a device may trade for speed in its products.
#pragma once

namespace primitiv {

/// The arithmetic of matrix products, convolutions and attention.
enum class Precision {
  FP32,    ///< Plain float32.
  TF32X3,  ///< Tensor cores, three products of split operands: float32-level error.
  TF32,    ///< Tensor cores, operands cut to 10 bits of mantissa.
  BF16,    ///< Mixed precision: they take and give bfloat16, and sum in float32. The same on every device.
};

}  // namespace primitiv
