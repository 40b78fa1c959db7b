// The device for NVIDIA's GPUs.
#pragma once

#include <cstdint>

#include "primitiv/tensor/device.h"

namespace primitiv::devices {

/// A GPU through CUDA's driver and NVRTC, both loaded when first asked for. Ids are CUDA's, after CUDA_VISIBLE_DEVICES.
class PRIMITIV_API CUDA : public Device {
 public:
  /// The number of CUDA devices, which is 0 if no driver is installed.
  static std::uint32_t num_devices();
  /// Throws with the cause, and what to install, if there is no such device or it cannot be used.
  static void assert_support(std::uint32_t device_id);
  /// Whether `assert_support` would pass.
  static bool check_support(std::uint32_t device_id);

  /// Opens the device, with a random seed unless one is given. Throws as `assert_support` does.
  explicit CUDA(std::uint32_t device_id);
  CUDA(std::uint32_t device_id, std::uint32_t rng_seed);

  /// Always `DeviceType::CUDA`.
  DeviceType type() const override { return DeviceType::CUDA; }

 protected:
  using Device::Device;
};

}  // namespace primitiv::devices
