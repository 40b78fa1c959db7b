// Lists OpenCL's platforms and devices, and queries their limits and features.
#include "primitiv/devices/opencl/hardware.h"

#include <CL/cl_ext.h>

#include <algorithm>
#include <map>
#include <mutex>

namespace primitiv::devices::opencl {
namespace {

// Intel counts execution units of 8 or 16 lanes, which share local memory in clusters.
constexpr u32 INTEL_CLUSTER = 16;
// NVIDIA's driver holds the compiler of one CUDA release.
constexpr long DRIVER_OF_CUDA_11_5 = 495, DRIVER_OF_CUDA_12_0 = 525, DRIVER_OF_CUDA_12_1 = 530;
constexpr long DRIVER_OF_CUDA_12_8 = 570;

// Some loaders and drivers are not safe while two threads discover them.
std::mutex discovery;

template <typename Value>
Value number(cl_device_id device, cl_device_info what) {
  Value value{};
  check(clGetDeviceInfo(device, what, sizeof value, &value, nullptr), "querying a device");
  return value;
}

template <typename Query, typename Object>
std::string text(Query query, Object object, cl_uint what) {
  std::size_t size = 0;
  check(query(object, what, 0, nullptr, &size), "querying a name");
  std::string value(size, '\0');
  check(query(object, what, size, value.data(), nullptr), "querying a name");
  value.erase(value.find_last_not_of(std::string_view(" \0", 2)) + 1);
  return value.erase(0, value.find_first_not_of(' '));
}

u32 largest_group(cl_device_id device) {
  std::vector<std::size_t> sizes(number<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS));
  check(clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizes.size() * sizeof sizes[0], sizes.data(), nullptr),
        "querying a device");
  return static_cast<u32>(std::min(sizes.at(0), number<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE)));
}

}  // namespace

std::vector<cl_platform_id> list_platforms() {
  const std::lock_guard lock(discovery);
  cl_uint count = 0;
  const cl_int status = clGetPlatformIDs(0, nullptr, &count);
  if (status == CL_PLATFORM_NOT_FOUND_KHR) return {};
  check(status, "listing platforms");
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) check(clGetPlatformIDs(count, platforms.data(), nullptr), "listing platforms");
  return platforms;
}

std::vector<cl_device_id> list_devices(u32 platform) {
  const std::vector<cl_platform_id> platforms = list_platforms();
  PRIMITIV_REQUIRE(platform < platforms.size(), "OpenCL: the platform id must be below {}, got {}", platforms.size(),
                   platform);
  const std::lock_guard lock(discovery);
  cl_uint count = 0;
  const cl_int status = clGetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  if (status == CL_DEVICE_NOT_FOUND) return {};
  check(status, "listing devices");
  std::vector<cl_device_id> devices(count);
  if (count > 0) {
    check(clGetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr), "listing devices");
  }
  return devices;
}

Hardware find_hardware(u32 platform, u32 device) {
  const std::vector<cl_device_id> devices = list_devices(platform);
  PRIMITIV_REQUIRE(device < devices.size(), "OpenCL: the device id on platform {} must be below {}, got {}", platform,
                   devices.size(), device);
  cl_device_id id = devices[device];
  const auto property = [id](cl_device_info what) { return text(clGetDeviceInfo, id, what); };

  Hardware found;
  found.platform = platform;
  found.ordinal = device;
  found.vendor = number<cl_uint>(id, CL_DEVICE_VENDOR_ID);
  found.name = property(CL_DEVICE_NAME);
  PRIMITIV_REQUIRE(number<cl_bool>(id, CL_DEVICE_AVAILABLE) && number<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE),
                   "OpenCL: {} is unavailable or has no compiler", found.name);
  const std::string language = property(CL_DEVICE_OPENCL_C_VERSION);
  PRIMITIV_REQUIRE(language >= "OpenCL C 1.2", "OpenCL: {} must support OpenCL C 1.2, but has {}", found.name,
                   language);
  found.identity =
      fmt::format("{}\n{}\n{}\n{}\n", text(clGetPlatformInfo, list_platforms()[platform], CL_PLATFORM_VERSION),
                  found.name, property(CL_DEVICE_VERSION), property(CL_DRIVER_VERSION));

  const auto type = number<cl_device_type>(id, CL_DEVICE_TYPE);
  const auto arithmetic = number<cl_device_fp_config>(id, CL_DEVICE_SINGLE_FP_CONFIG);
  found.is_gpu = (type & CL_DEVICE_TYPE_GPU) != 0;
  found.serial = !found.is_gpu && (type & CL_DEVICE_TYPE_CPU) != 0;
  found.shares_memory = number<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE;
  found.submits_in_thread = !found.serial && gpu::has_core_for_submitter();
  found.has_fma = (arithmetic & CL_FP_FMA) != 0;
  found.rounds_division = (arithmetic & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  found.nvidia_compiler = property(CL_DEVICE_EXTENSIONS).find("cl_nv_compiler_options") != std::string::npos;
  if (found.nvidia_compiler) {
    const auto capability = number<cl_uint>(id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
    const long driver = std::strtol(property(CL_DRIVER_VERSION).c_str(), nullptr, 10);
    found.ptx = capability >= 8;
    found.skips_copies = found.ptx && driver >= DRIVER_OF_CUDA_11_5;
    found.wgmma = gpu::may_use_wgmma() && capability == 9 && driver >= DRIVER_OF_CUDA_12_0;
    found.overwrites_fragments = driver < DRIVER_OF_CUDA_12_1;
    // Kernels write their own tensor maps, whose strides earlier compilers count in another unit.
    found.has_tma = found.adds_vectors = found.wgmma && driver >= DRIVER_OF_CUDA_12_8;
  }
  if (found.name.starts_with("llvmpipe")) found.max_loop_iterations = 65000;
  found.units = number<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  if (found.is_gpu && found.vendor == Hardware::INTEL) found.units = (found.units + INTEL_CLUSTER - 1) / INTEL_CLUSTER;
  found.megahertz = number<cl_uint>(id, CL_DEVICE_MAX_CLOCK_FREQUENCY);
  found.group_size = largest_group(id);
  found.local_bytes = number<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE);
  found.parameter_bytes = number<std::size_t>(id, CL_DEVICE_MAX_PARAMETER_SIZE);
  found.largest_buffer_bytes = number<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  found.memory_bytes = number<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  return found;
}

cl_context context_of(cl_device_id device) {
  const std::lock_guard lock(discovery);
  static auto &contexts = *new std::map<cl_device_id, cl_context>;
  cl_context &context = contexts[device];
  if (context == nullptr) {
    cl_int status = CL_SUCCESS;
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
    check(status, "creating a context");
    gpu::watch_for_exit();
  }
  return context;
}

}  // namespace primitiv::devices::opencl
