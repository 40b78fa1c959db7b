// The device for GPUs of any vendor.
#pragma once

#include <cstdint>

#include "primitiv/tensor/device.h"

namespace primitiv::devices {

/// A GPU, or any other device with an OpenCL 1.2 driver. Ids are positions in OpenCL's lists, which `clinfo -l` prints.
class PRIMITIV_API OpenCL : public Device {
 public:
  /// The number of OpenCL platforms, which is 0 if no driver is installed.
  static std::uint32_t num_platforms();
  /// The number of a platform's devices, of all types. Throws if there is no such platform.
  static std::uint32_t num_devices(std::uint32_t platform_id);
  /// Throws with the cause if there is no such device or it cannot be used.
  static void assert_support(std::uint32_t platform_id, std::uint32_t device_id);
  /// Whether `assert_support` would pass.
  static bool check_support(std::uint32_t platform_id, std::uint32_t device_id);

  /// Opens the device, with a random seed unless one is given. Throws as `assert_support` does.
  OpenCL(std::uint32_t platform_id, std::uint32_t device_id);
  OpenCL(std::uint32_t platform_id, std::uint32_t device_id, std::uint32_t rng_seed);

  /// Always `DeviceType::OPENCL`.
  DeviceType type() const override { return DeviceType::OPENCL; }

 protected:
  using Device::Device;
};

}  // namespace primitiv::devices
