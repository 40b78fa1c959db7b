// Builds an OpenCL program from source or from a binary, and creates its kernels.
#include "primitiv/devices/opencl/module.h"

namespace primitiv::devices::opencl {

Module::Module(const Hardware &hardware, cl_device_id device, From from, const std::string &content, u32 registers)
    : hardware_(hardware), device_(device), registers_(registers) {
  const char *text = content.c_str();
  const auto *bytes = reinterpret_cast<const unsigned char *>(text);
  const std::size_t content_size = content.size();
  cl_context context = context_of(device);
  cl_int status = CL_SUCCESS;
  program_ = own(from == From::SOURCE
                     ? clCreateProgramWithSource(context, 1, &text, nullptr, &status)
                     : clCreateProgramWithBinary(context, 1, &device, &content_size, &bytes, nullptr, &status),
                 clReleaseProgram);
  check(status, "creating a program");

  std::string options = "-cl-std=CL1.2 -w";
  if (hardware.rounds_division) options += " -cl-fp32-correctly-rounded-divide-sqrt";
  if (registers > 0) options += fmt::format(" -cl-nv-maxrregcount={}", registers);
  status = clBuildProgram(program_.get(), 1, &device, options.c_str(), nullptr, nullptr);
  if (status == CL_SUCCESS) return;
  std::size_t size = 0;
  clGetProgramBuildInfo(program_.get(), device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  clGetProgramBuildInfo(program_.get(), device, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  PRIMITIV_FAIL("OpenCL: a kernel failed to build for {} with status {} (PRIMITIV_LOG=trace shows its source):\n{}",
                hardware.name, status, log.c_str());
}

gpu::Kernel Module::kernel(const std::string &name, u32 /*local_bytes*/) const {
  cl_int status = CL_SUCCESS;
  const auto kernel = own(clCreateKernel(program_.get(), name.c_str(), &status), clReleaseKernel);
  check(status, "creating a kernel");
  std::size_t group = 0;
  cl_ulong local = 0;
  check(clGetKernelWorkGroupInfo(kernel.get(), device_, CL_KERNEL_WORK_GROUP_SIZE, sizeof group, &group, nullptr),
        "querying a kernel");
  check(clGetKernelWorkGroupInfo(kernel.get(), device_, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local, &local, nullptr),
        "querying a kernel");
  // NVIDIA reports a few bytes more than a kernel takes, and refuses to build one that takes too many.
  const bool fits = hardware_.nvidia_compiler || local <= hardware_.local_bytes;
  // It also reports groups of 256 for any kernel, though it runs what its 65,536 registers hold. A product that relies
  // on that is verified before use.
  if (registers_ > 0) group = std::max<std::size_t>(group, 65536 / registers_);
  return {kernel, fits ? static_cast<u32>(group) : 0};
}

std::string Module::binary() const {
  std::size_t size = 0;
  if (clGetProgramInfo(program_.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr) != CL_SUCCESS) return {};
  std::string binary(size, '\0');
  char *bytes = binary.data();
  return clGetProgramInfo(program_.get(), CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr) == CL_SUCCESS ? binary
                                                                                                            : "";
}

std::optional<std::string> with_hopper_instructions(std::string ptx) {
  constexpr std::string_view COMMENT = "//@", TARGET = ".target sm_90";
  const std::size_t target = ptx.find(TARGET);
  if (ptx.find(COMMENT) == std::string::npos) return std::nullopt;
  PRIMITIV_REQUIRE(target != std::string::npos, "OpenCL: the driver's binary is not PTX for compute capability 9.0");
  if (const std::size_t end = target + TARGET.size(); ptx[end] != 'a') ptx.insert(end, "a");
  for (std::size_t at = 0; (at = ptx.find(COMMENT, at)) != std::string::npos;) ptx.replace(at, COMMENT.size(), "   ");
  return ptx;
}

}  // namespace primitiv::devices::opencl
