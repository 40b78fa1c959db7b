// The plain CPU device.
#pragma once

#include "primitiv/tensor/device.h"

/// The devices, for a program that wants one kind. `make_device` chooses among them by name.
namespace primitiv::devices {

/// The reference that other devices are tested against: one thread, no fusion, sums in double. It is slow.
class PRIMITIV_API Naive : public Device {
 public:
  /// Starts with a random seed unless one is given.
  Naive();
  explicit Naive(std::uint32_t seed) : Naive() { set_seed(seed); }

  /// Always `DeviceType::NAIVE`.
  DeviceType type() const override { return DeviceType::NAIVE; }
};

}  // namespace primitiv::devices
