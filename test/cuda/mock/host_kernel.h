// A CUDA kernel, built by the host's compiler. A block's threads are coroutines that take turns between barriers.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace primitiv::test {

class HostKernel {
 public:
  /// Throws if it does not build.
  HostKernel(const std::string &source, const std::string &name);

  /// Copies the arguments, and returns the work of the launch.
  std::function<void()> bind(unsigned blocks, unsigned threads, void **arguments) const;

 private:
  void *library_;
};

}  // namespace primitiv::test
