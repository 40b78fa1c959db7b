#include "primitiv/devices/opencl/compiler.h"

#include "primitiv/base/log.h"
#include "primitiv/base/require.h"

namespace primitiv::devices::opencl {
namespace {

constexpr std::uintmax_t DISK_BYTES = 256 << 20;
// Beyond this many, kernels that no plan uses are dropped from memory.
constexpr std::size_t KEPT_KERNELS = 1024;

// Empty if the driver gives none.
std::string binary_of(cl_program program) {
  std::size_t size = 0;
  if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr) != CL_SUCCESS) return {};
  std::string binary(size, '\0');
  char *bytes = binary.data();
  return clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr) == CL_SUCCESS ? binary : "";
}

}  // namespace

Compiler::Compiler(const Hardware &hardware)
    : hardware_(hardware), context_(context_of(hardware.id)), disk_(DiskCache::user_folder("kernels"), DISK_BYTES) {}

std::shared_ptr<Kernel> Compiler::kernel(const std::string &key, const char *name,
                                         const std::function<std::string()> &source, const std::string &options) {
  if (const auto found = kernels_.find(key); found != kernels_.end()) return found->second;
  if (kernels_.size() >= KEPT_KERNELS) {
    std::erase_if(kernels_, [](const auto &entry) { return entry.second.use_count() == 1; });
  }
  const char *rounding = hardware_.rounds_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "";
  auto built = std::make_shared<Kernel>(build(name, source(), "-cl-std=CL1.2 -w" + (rounding + options)));
  return kernels_[key] = std::move(built);
}

Kernel Compiler::build(const char *name, const std::string &source, const std::string &options) {
  const std::string key = hardware_.identity + options + "\n" + source;
  PRIMITIV_LOG(TRACE, "source of a kernel {}:\n{}", name, source);
  if (const auto binary = disk_.load(key)) {
    PRIMITIV_LOG(DEBUG, "kernel hit: loading {} from the cache", name);
    try {
      return extract(from_binary(*binary, options), name);
    } catch (const Error &error) {
      PRIMITIV_LOG(INFO, "the driver refused a stored kernel: {}", detail::message_of(error));
    }
  }
  PRIMITIV_LOG(DEBUG, "kernel miss: compiling {}", name);
  const Program program = from_source(source, options);
  Kernel kernel = extract(program, name);
  ++compilations_;
  // Some drivers compile only when a kernel is created, so the binary is taken after that.
  if (const std::string binary = binary_of(program.get()); !binary.empty()) disk_.store(key, binary);
  return kernel;
}

Kernel Compiler::extract(const Program &program, const char *name) const {
  cl_int status = CL_SUCCESS;
  Kernel kernel;
  kernel.handle.reset(clCreateKernel(program.get(), name, &status));
  check(status, "creating a kernel");
  std::size_t group = 0;
  cl_ulong local = 0;
  check(clGetKernelWorkGroupInfo(kernel.handle.get(), hardware_.id, CL_KERNEL_WORK_GROUP_SIZE, sizeof group, &group,
                                 nullptr),
        "querying a kernel");
  check(clGetKernelWorkGroupInfo(kernel.handle.get(), hardware_.id, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local, &local,
                                 nullptr),
        "querying a kernel");
  // NVIDIA reports a few bytes more than a kernel takes, and refuses to build one that takes too many.
  kernel.largest_group = (hardware_.ptx || local <= hardware_.local_bytes) ? static_cast<u32>(group) : 0;
  return kernel;
}

Compiler::Program Compiler::from_binary(const std::string &binary, const std::string &options) const {
  const std::size_t size = binary.size();
  const auto *bytes = reinterpret_cast<const unsigned char *>(binary.data());
  cl_int status = CL_SUCCESS;
  Program program(clCreateProgramWithBinary(context_, 1, &hardware_.id, &size, &bytes, nullptr, &status));
  check(status, "loading a binary");
  check(clBuildProgram(program.get(), 1, &hardware_.id, options.c_str(), nullptr, nullptr), "building a binary");
  return program;
}

Compiler::Program Compiler::from_source(const std::string &source, const std::string &options) const {
  const char *text = source.c_str();
  cl_int status = CL_SUCCESS;
  Program program(clCreateProgramWithSource(context_, 1, &text, nullptr, &status));
  check(status, "creating a program");
  status = clBuildProgram(program.get(), 1, &hardware_.id, options.c_str(), nullptr, nullptr);
  if (status == CL_SUCCESS) return program;
  std::size_t size = 0;
  clGetProgramBuildInfo(program.get(), hardware_.id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  clGetProgramBuildInfo(program.get(), hardware_.id, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  PRIMITIV_FAIL("OpenCL: a kernel failed to build for {} with status {} (PRIMITIV_LOG=trace shows its source):\n{}",
                hardware_.name, status, log.c_str());
}

}  // namespace primitiv::devices::opencl
