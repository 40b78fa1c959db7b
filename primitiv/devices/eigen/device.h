// The fast CPU device.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "primitiv/tensor/device.h"

namespace primitiv::devices {

/// The fast CPU device. It runs fused kernels on all cores, with the widest vector instructions that the processor has.
/// For one seed and instruction set, its results have the same bits on every run, whatever the number of threads.
class PRIMITIV_API Eigen : public Device {
 public:
  /// Starts with a random seed unless one is given. Throws if PRIMITIV_THREADS or PRIMITIV_ISA has an invalid value.
  Eigen();
  explicit Eigen(std::uint32_t seed);

  /// Always `DeviceType::EIGEN`.
  DeviceType type() const override { return DeviceType::EIGEN; }

  /// How many threads compute, the caller's included. At first it is PRIMITIV_THREADS, or else the number of cores that
  /// the process may use.
  std::uint32_t threads() const { return *threads_; }
  /// Changes the number of threads. Throws unless `count` is from 1 to 1024.
  void set_threads(std::uint32_t count);

 private:
  explicit Eigen(std::shared_ptr<std::atomic<std::uint32_t>> threads);

  std::shared_ptr<std::atomic<std::uint32_t>> threads_;
};

}  // namespace primitiv::devices
