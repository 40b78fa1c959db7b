// The choice between accuracy and speed in a device's matrix products.
#pragma once

namespace primitiv {

/// The arithmetic of matrix products, convolutions and attention.
enum class Precision {
  FP32,  ///< Plain float32.
  /// Tensor cores, with each operand split in two and three products summed. The error is that of float32.
  TF32X3,
  TF32,  ///< Tensor cores, with operands cut to 10 bits of mantissa.
  /// Mixed precision: products take and give bfloat16, and sum in float32. It is the same on every device.
  BF16,
};

}  // namespace primitiv
