// Mesa and PoCL report NVIDIA's vendor id for its GPUs, but their compilers take no PTX. Here any driver does so.
#include "primitiv/config.h"
#ifdef PRIMITIV_USE_OPENCL
#include <dlfcn.h>

#include "primitiv/devices/opencl/api.h"
#include "primitiv/primitiv.h"
#include "test/devices/gpu_support.h"

namespace {

std::atomic<bool> reports_nvidia = false;

}  // namespace

// A program's own definition of a function comes before a shared library's, which `dlsym` can still find.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value, size_t *size) {
  static const auto real = reinterpret_cast<decltype(&clGetDeviceInfo)>(dlsym(RTLD_NEXT, "clGetDeviceInfo"));
  const cl_int status = real(device, what, room, value, size);
  if (reports_nvidia && what == CL_DEVICE_VENDOR_ID && value != nullptr)
    *static_cast<cl_uint *>(value) = primitiv::devices::gpu::Hardware::NVIDIA;
  return status;
}

namespace primitiv::test {
namespace {

using OpenCLVendor = WithDriver;

TEST_F(OpenCLVendor, NvidiasIdAloneBringsNoPtx) {
  if (hardware.nvidia_compiler) GTEST_SKIP() << "this is NVIDIA's own driver";
  reports_nvidia = true;
  hardware = devices::find_hardware("opencl");
  reports_nvidia = false;
  ASSERT_EQ(hardware.vendor, devices::gpu::Hardware::NVIDIA);
  EXPECT_FALSE(hardware.target().nvidia);

  // On a GPU this adds atomically, which NVIDIA's compiler would get as PTX.
  const auto device = devices::open(as_gpu());
  const Tensor values = device->new_tensor_by_vector({1, 4}, {1, 2, 4, 8});
  const Tensor indices = device->new_tensor_by_vector({1, 4}, {1, 0, 1, 1});
  EXPECT_TRUE(near(functions::scatter_add(values, indices, 1, 2), Floats{2, 13}, 0));
}

}  // namespace
}  // namespace primitiv::test
#endif
