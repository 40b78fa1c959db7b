// What a fused loop costs on a device, for the primitives that can be recorded in more than one way.
#pragma once

#include "primitiv/tensor/device.h"

namespace primitiv::ops {

/// Whether the device compiles each loop into a kernel, as a GPU does. Arithmetic and repeated loads are then nearly
/// free beside the traffic to memory. A CPU device instead makes a pass over a block for each term.
inline bool compiles_loops(const Device &device) {
  return device.type() != DeviceType::NAIVE && device.type() != DeviceType::EIGEN;
}

}  // namespace primitiv::ops
