// Matrix products by CLBlast.
#pragma once

#include "primitiv/devices/opencl/api.h"

namespace primitiv::devices::opencl {

/// Queues the products at one place along a batch's second axis, and sets `event` unless that is null.
void multiply_with_clblast(const plan::Product &product, u32 outer, gpu::Location a, gpu::Location b, gpu::Location c,
                           cl_command_queue queue, cl_event *event);

}  // namespace primitiv::devices::opencl
