// Derives the code generator's target from a device's description, and reads the switches that affect it.
#include "primitiv/devices/gpu/hardware.h"

#include <algorithm>
#include <bit>

#include "primitiv/base/environment.h"
#include "primitiv/devices/thread_pool.h"

namespace primitiv::devices::gpu {

Target Hardware::target() const {
  Target target;
  target.dialect = dialect;
  target.group_size = std::bit_floor(std::min(group_size, serial ? 64U : 256U));
  target.resident_items = units * (serial ? 256 : 1024);
  target.serial = serial;
  target.nvidia = nvidia_compiler;
  target.has_ampere = target.nvidia && ptx;
  target.adds_vectors = adds_vectors;
  return target;
}

bool may_use_wgmma() { return detail::environment_switch("PRIMITIV_WGMMA", true); }

bool has_core_for_submitter() { return cpu::usable_cores() >= 4; }

}  // namespace primitiv::devices::gpu
