// How much of the machine this process may use. In a container that is less than the machine has.
#pragma once

#include <cstdint>
#include <string>

namespace primitiv::cpu {

/// The tightest limits of the process's control groups and of those above them, in either version. Infinite if none.
struct Allowance {
  double cores, bytes;
};
/// `root` stands before the paths /proc and /sys.
Allowance container_allowance(const std::string &root = "");

/// The cores that this thread may run on, or fewer if a quota pays for fewer; 0 if that is unknown.
std::uint32_t usable_cores();
/// The bytes of memory and swap that the process could get at best.
double usable_memory();

}  // namespace primitiv::cpu
