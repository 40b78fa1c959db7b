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

/// The kind of a device. The upper 16 bits are its group, and the lower ones tell the devices of a group apart.
enum class DeviceType : std::uint32_t {
  GROUP_FILTER = 0xffff0000,  ///< The mask that leaves only the group.
  GROUP_CPU = 0x00000,        ///< The group of NAIVE and EIGEN.
  CPU = GROUP_CPU,            ///< Another name for NAIVE.
  NAIVE = GROUP_CPU,          ///< `devices::Naive`.
  EIGEN = 0x00001,            ///< `devices::Eigen`.
  GROUP_CUDA = 0x10000,       ///< The group of CUDA.
  CUDA = GROUP_CUDA,          ///< `devices::CUDA`.
  GROUP_OPENCL = 0x20000,     ///< The group of OPENCL.
  OPENCL = GROUP_OPENCL,      ///< `devices::OpenCL`.
  GROUP_OPENGL = 0x30000,     ///< The group of OPENGL.
  OPENGL = GROUP_OPENGL,      ///< `devices::OpenGL`.
};

/// Where tensors live and are computed. It must outlive every use of its tensors. Threads may share one.
class PRIMITIV_API Device {
 public:
  /// Counts since the device was made.
  struct Statistics {
    std::uint64_t launches = 0;          ///< Kernels launched.
    std::uint64_t kernels_compiled = 0;  ///< Kernels compiled.
    std::uint64_t plan_hits = 0;         ///< Times that the recorded work had a plan in the cache.
    std::uint64_t plan_misses = 0;       ///< Times that a new plan had to be made.
    std::size_t bytes_in_use = 0;        ///< The memory that is in use now.
    std::size_t peak_bytes = 0;          ///< The most memory that has been in use at once.
  };

  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  virtual ~Device();

  /// Makes `device` the default of the whole process, until it is destroyed.
  static void set_default(Device &device);
  /// The default device. Throws if none is set.
  static Device &get_default();
  /// `*device`, or `get_default()` if that is null.
  static Device &get_reference_or_default(Device *device) { return device != nullptr ? *device : get_default(); }

  /// Which kind of device this is.
  virtual DeviceType type() const = 0;
  /// One line that names the kind of device and its hardware.
  std::string description() const;
  /// Prints the description on standard error.
  void dump_description() const;
  /// What the device has done so far, and its use of memory.
  Statistics statistics() const;

  /// Finishes all pending work, and throws if some of it fails.
  void wait();
  /// Restarts the random sequence, which for one seed is the same on every device.
  void set_seed(std::uint32_t seed);
  /// Gives every later sum a fixed order, so that two runs with one seed give identical bits. Off at first.
  void set_deterministic(bool deterministic);
  /// Whether `set_deterministic` is on.
  bool deterministic() const;
  /// Asks for the arithmetic of later matrix products, convolutions and attention.
  void set_precision(Precision precision);
  /// The arithmetic that they really get. A device without tensor cores gives FP32 in place of TF32 and TF32X3.
  Precision precision() const;

  /// A tensor on this device in which every element is `k`.
  Tensor new_tensor_by_constant(const Shape &shape, float k);
  /// A tensor on this device with a copy of the first `shape.size()` numbers, in storage order.
  Tensor new_tensor_by_array(const Shape &shape, const float values[]);
  /// A tensor on this device with a copy of the numbers. Throws unless there are `shape.size()` of them.
  Tensor new_tensor_by_vector(const Shape &shape, const std::vector<float> &values);
  /// A copy on this device of a tensor of any device. Throws if `x` is invalid.
  Tensor copy_tensor(const Tensor &x);

  /// The {size, size} unit matrix. Throws if `size` is 0.
  Tensor identity(std::uint32_t size);
  /// Elements that are 1 with probability `p`, and else 0. Throws unless 0 <= p <= 1.
  Tensor random_bernoulli(const Shape &shape, float p);
  /// Elements that are uniform in (lower, upper]. Throws if upper < lower.
  Tensor random_uniform(const Shape &shape, float lower, float upper);
  /// Gaussian elements with that mean and standard deviation. Throws unless sd > 0.
  Tensor random_normal(const Shape &shape, float mean, float sd);
  /// The exponentials of such Gaussian elements. Throws unless sd > 0.
  Tensor random_log_normal(const Shape &shape, float mean, float sd);

 protected:
  /// Starts with a seed from `std::random_device`.
  explicit Device(std::shared_ptr<detail::Runtime> runtime);

 private:
  friend struct detail::TensorInternals;

  std::shared_ptr<detail::Runtime> runtime_;
};

}  // namespace primitiv
