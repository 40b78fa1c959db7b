// A CUDA kernel, built by the host's compiler. A block's threads are coroutines that take turns between barriers.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace primitiv::test {

class HostKernel {
 public:
  /// The most that a block may be granted, as on a GPU of compute capability 7.5.
  static constexpr unsigned SHARED_BYTES = 64 << 10;

  /// Throws if it does not build.
  HostKernel(const std::string &source, const std::string &name);

  /// Copies the arguments, and returns the work of the launch. That fails if it writes past its dynamic shared memory.
  std::function<bool()> bind(unsigned blocks, unsigned threads, unsigned shared_bytes, void **arguments) const;

  unsigned granted_bytes = 48 << 10;  ///< The most dynamic shared memory that a launch may ask for.

 private:
  void *library_;
};

}  // namespace primitiv::test
