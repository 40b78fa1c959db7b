// Builds OpenCL programs.
#pragma once

#include <optional>

#include "primitiv/devices/opencl/hardware.h"

namespace primitiv::devices::opencl {

class Module : public gpu::Module {
 public:
  enum class From { SOURCE, BINARY };

  /// A failed build throws with its log. `hardware` must outlive this.
  Module(const Hardware &hardware, cl_device_id device, From from, const std::string &content, u32 registers);

  gpu::Kernel kernel(const std::string &name, u32 local_bytes) const override;
  std::string binary() const override;

 private:
  const Hardware &hardware_;
  cl_device_id device_;
  u32 registers_;
  Owned<cl_program> program_;
};

/// NVIDIA's binaries are PTX text. This uncomments the instructions that the macro HOPPER of kernels/dialects/opencl.cl
/// hid from the compiler, and changes the target to one that has them. Returns nothing if there are no such
/// instructions.
std::optional<std::string> with_hopper_instructions(std::string ptx);

}  // namespace primitiv::devices::opencl
