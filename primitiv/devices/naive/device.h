// The plain CPU device.
#pragma once

#include "primitiv/tensor/device.h"

namespace primitiv::devices {

/// The reference that other devices are tested against: one thread, no fusion, sums in double. It is slow.
class Naive : public Device {
 public:
  Naive();
  explicit Naive(std::uint32_t seed) : Naive() { set_seed(seed); }

  DeviceType type() const override { return DeviceType::NAIVE; }
};

}  // namespace primitiv::devices
