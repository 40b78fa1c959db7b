// The base of all devices.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "primitiv/base/precision.h"
#include "primitiv/tensor/tensor.h"

namespace primitiv {

namespace detail {
class Runtime;
}

enum class DeviceType : std::uint32_t {
  GROUP_FILTER = 0xffff0000,
  GROUP_CPU = 0x00000,
  CPU = GROUP_CPU,
  NAIVE = GROUP_CPU,
  EIGEN = 0x00001,
  GROUP_CUDA = 0x10000,
  CUDA = GROUP_CUDA,
  CUDA16 = 0x10001,
  GROUP_OPENCL = 0x20000,
  OPENCL = GROUP_OPENCL,
  GROUP_OPENGL = 0x30000,
  OPENGL = GROUP_OPENGL,
};

/// Where tensors live and are computed. It must outlive every use of its tensors. Threads may share one.
class Device {
 public:
  /// Counts since the device was made.
  struct Statistics {
    std::uint64_t launches = 0;
    std::uint64_t kernels_compiled = 0;
    std::uint64_t plan_hits = 0, plan_misses = 0;
    std::size_t bytes_in_use = 0, peak_bytes = 0;
  };

  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  virtual ~Device();

  /// The process-wide default. Getting it throws while none is set; destroying it unsets it.
  static void set_default(Device &device);
  static Device &get_default();
  static Device &get_reference_or_default(Device *device) { return device != nullptr ? *device : get_default(); }

  virtual DeviceType type() const = 0;
  /// One line that names the kind of device and its hardware.
  std::string description() const;
  /// Prints the description on standard error.
  void dump_description() const;
  Statistics statistics() const;

  /// Finishes all pending work, and throws if some of it fails.
  void wait();
  /// Restarts the random sequence, which for one seed is the same on every device.
  void set_seed(std::uint32_t seed);
  /// Gives every later sum a fixed order, so that two runs with one seed give identical bits. Off at first.
  void set_deterministic(bool deterministic);
  bool deterministic() const;
  /// Asks for the arithmetic of later products. `precision()` is what they get: without tensor cores, FP32 for
  /// either TF32.
  void set_precision(Precision precision);
  Precision precision() const;

  /// New tensors, from `shape.size()` numbers that are copied at once; a vector of another length throws.
  Tensor new_tensor_by_constant(const Shape &shape, float k);
  Tensor new_tensor_by_array(const Shape &shape, const float values[]);
  Tensor new_tensor_by_vector(const Shape &shape, const std::vector<float> &values);
  /// A copy here of a valid tensor of any device.
  Tensor copy_tensor(const Tensor &x);

  /// As the functions `identity` and `random::...`, with the same errors.
  Tensor identity(std::uint32_t size);
  Tensor random_bernoulli(const Shape &shape, float p);
  Tensor random_uniform(const Shape &shape, float lower, float upper);
  Tensor random_normal(const Shape &shape, float mean, float sd);
  Tensor random_log_normal(const Shape &shape, float mean, float sd);

 protected:
  /// Starts with a seed from `std::random_device`.
  explicit Device(std::shared_ptr<detail::Runtime> runtime);

 private:
  friend struct detail::TensorInternals;

  std::shared_ptr<detail::Runtime> runtime_;
};

}  // namespace primitiv
