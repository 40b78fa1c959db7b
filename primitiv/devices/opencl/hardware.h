// The OpenCL devices of this machine, and what each can do.
#pragma once

#include "primitiv/devices/opencl/api.h"

namespace primitiv::devices::opencl {

using gpu::Hardware;

/// Empty if no driver is installed.
std::vector<cl_platform_id> list_platforms();
/// Of all types. Throws if there is no such platform.
std::vector<cl_device_id> list_devices(u32 platform);
/// Throws if there is no such device, or if it cannot build and run OpenCL C 1.2.
Hardware find_hardware(u32 platform, u32 device);

/// The process's one context for a device. It is never released, because CLBlast keeps its programs by context.
cl_context context_of(cl_device_id device);

}  // namespace primitiv::devices::opencl
