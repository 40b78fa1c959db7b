// The fast CPU device.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "primitiv/tensor/device.h"

namespace primitiv::devices {

/// Runs fused steps on all cores with the widest instructions that the processor has. For one seed and instruction set
/// its results have the same bits on every run, whatever the number of threads.
class Eigen : public Device {
 public:
  /// Throws if PRIMITIV_THREADS or PRIMITIV_ISA is set to something that it cannot be.
  Eigen();
  explicit Eigen(std::uint32_t seed);

  DeviceType type() const override { return DeviceType::EIGEN; }

  /// How many threads compute, the caller's included. At first it is PRIMITIV_THREADS, or else the number of cores that
  /// the process may use. Setting it throws unless `count` is from 1 to 1024.
  std::uint32_t threads() const { return *threads_; }
  void set_threads(std::uint32_t count);

 private:
  explicit Eigen(std::shared_ptr<std::atomic<std::uint32_t>> threads);

  std::shared_ptr<std::atomic<std::uint32_t>> threads_;
};

}  // namespace primitiv::devices
