// The OpenCL devices of this machine, what each can do, and ownership of the driver's objects.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

#include "primitiv/devices/gpu/loop_source.h"

namespace primitiv::devices::opencl {

using plan::u32;

/// Throws unless `status` is CL_SUCCESS.
void check(cl_int status, const char *action);

/// Whether `exit` has come so far that a driver may be unloaded. Its objects are then abandoned.
bool is_exiting();

template <auto release>
struct Release {
  template <typename Object>
  void operator()(Object object) const {
    if (!is_exiting()) release(object);
  }
};
template <typename Object, auto release>
using Handle = std::unique_ptr<std::remove_pointer_t<Object>, Release<release>>;
using Event = Handle<cl_event, clReleaseEvent>;

struct Hardware {
  cl_device_id id = nullptr;
  std::string name;
  std::string identity;  ///< Platform, device and driver with their versions: what stored results depend on.
  bool is_gpu = false;
  bool serial = false;         ///< A CPU driver, which runs a group's work-items one after another.
  bool shares_memory = false;  ///< With the host.
  bool submits_in_thread = false;
  bool has_fma = false, rounds_division = false;
  bool ptx = false;  ///< An NVIDIA GPU with TF32 tensor cores and asynchronous copies.
  /// The turns that a work-item's loops may make together. llvmpipe ends them at 65,535, with no error.
  u32 most_turns = ~u32{0};
  u32 units = 1, megahertz = 0;
  u32 group_size = 1;  ///< The largest along dimension 0.
  std::size_t local_bytes = 0, parameter_bytes = 0, largest_buffer_bytes = 0, memory_bytes = 0;

  gpu::Target target() const;
};

/// Empty if no driver is installed.
std::vector<cl_platform_id> list_platforms();
/// Of all types. Throws if there is no such platform.
std::vector<cl_device_id> list_devices(u32 platform);
/// Throws if there is no such device, or if it cannot build and run OpenCL C 1.2.
Hardware find_hardware(u32 platform, u32 device);

/// The process's one context for a device. It is never released, because CLBlast keeps its programs by context.
cl_context context_of(cl_device_id device);

}  // namespace primitiv::devices::opencl
