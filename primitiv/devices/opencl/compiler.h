// Builds kernels on first use, and keeps them in memory and on disk.
#pragma once

#include <functional>
#include <unordered_map>

#include "primitiv/devices/opencl/disk_cache.h"
#include "primitiv/devices/opencl/driver.h"

namespace primitiv::devices::opencl {

struct Kernel {
  Handle<cl_kernel, clReleaseKernel> handle;
  u32 largest_group = 0;  ///< 0 if it needs more local memory than the device has.
  bool has_run = false;
};

class Compiler {
 public:
  explicit Compiler(const Hardware &hardware);

  /// The kernel `name` of `source()`, which is called only if `key` is new: the key must determine the other
  /// arguments. A failed build throws with its log.
  std::shared_ptr<Kernel> kernel(const std::string &key, const char *name, const std::function<std::string()> &source,
                                 const std::string &options = {});

  /// Kernels that came from neither memory nor disk.
  std::uint64_t compilations() const { return compilations_; }

 private:
  using Program = Handle<cl_program, clReleaseProgram>;

  Kernel build(const char *name, const std::string &source, const std::string &options);
  Kernel extract(const Program &program, const char *name) const;
  Program from_binary(const std::string &binary, const std::string &options) const;
  Program from_source(const std::string &source, const std::string &options) const;

  const Hardware &hardware_;
  cl_context context_;
  DiskCache disk_;
  std::unordered_map<std::string, std::shared_ptr<Kernel>> kernels_;
  std::uint64_t compilations_ = 0;
};

}  // namespace primitiv::devices::opencl
