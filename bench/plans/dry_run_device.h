// A device that plans as a real one does and notes its plans in a Dump, but computes nothing.
#pragma once

#include <primitiv/primitiv.h>

#include "bench/plans/dump.h"

namespace bench {

/// `name` is eigen, or that of a GPU in dry_run_driver.h. `dump` must outlive the device.
std::unique_ptr<primitiv::Device> make_dry_run_device(const std::string &name, Dump &dump);

}  // namespace bench
