// A GPU driver with no GPU behind it. It compiles, stores and computes nothing, and notes each launch in a Dump.
#pragma once

#include "bench/plans/dump.h"
#include "primitiv/devices/gpu/backend.h"

namespace bench {

/// `name` is h100-cuda, h100-opencl or portable; anything else throws. `dump` must outlive the driver.
std::unique_ptr<primitiv::devices::gpu::Driver> make_dry_run_driver(const std::string &name, Dump &dump);

}  // namespace bench
