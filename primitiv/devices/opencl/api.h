// OpenCL's header, its errors, and ownership of its objects.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "primitiv/base/require.h"
#include "primitiv/devices/gpu/driver.h"

namespace primitiv::devices::opencl {

using plan::u32;

/// Throws unless `status` is CL_SUCCESS.
inline void check(cl_int status, const char *action) {
  const bool memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
  PRIMITIV_REQUIRE(status == CL_SUCCESS, "OpenCL: {} failed with status {}{}", action, status,
                   memory ? " (out of memory)" : "");
}

template <typename Pointer>
using Owned = std::shared_ptr<std::remove_pointer_t<Pointer>>;

template <typename Pointer>
Owned<Pointer> own(Pointer object, cl_int (*release)(Pointer)) {
  return {object, [release](Pointer owned) {
            if (owned != nullptr && !gpu::is_exiting()) release(owned);
          }};
}

}  // namespace primitiv::devices::opencl
