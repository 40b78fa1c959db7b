// Reads the limits on cores and memory from the affinity mask, the control groups and the system.
#include "primitiv/devices/allowance.h"

#include <sched.h>
#ifdef __linux__
#include <sys/sysinfo.h>
#endif

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <thread>

namespace primitiv::cpu {
namespace {

namespace fs = std::filesystem;

constexpr double UNLIMITED = std::numeric_limits<double>::infinity();

/// The number in a limit's file. "max", -1 and a missing file all mean that there is no limit.
double limit_in(const fs::path &file) {
  std::int64_t number = 0;
  return std::ifstream(file) >> number && number > 0 ? static_cast<double>(number) : UNLIMITED;
}

Allowance allowance_of(const fs::path &group) {
  std::ifstream both(group / "cpu.max");
  std::int64_t quota = 0, period = 0;
  Allowance found{UNLIMITED, std::min(limit_in(group / "memory.max"), limit_in(group / "memory.limit_in_bytes"))};
  if (!(both >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) found.cores = static_cast<double>(quota) / static_cast<double>(period);
  return found;
}

}  // namespace

Allowance container_allowance(const std::string &root) {
  Allowance tightest{UNLIMITED, UNLIMITED};
  std::ifstream groups(root + "/proc/self/cgroup");
  // Each line is ID:CONTROLLERS:PATH. A container may see its own group at the top, so every level is looked at.
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    for (fs::path level = fs::path(path).relative_path();; level = level.parent_path()) {
      const Allowance here = allowance_of(fs::path(root + "/sys/fs/cgroup") / controllers / level);
      tightest = {std::min(tightest.cores, here.cores), std::min(tightest.bytes, here.bytes)};
      if (level.empty()) break;
    }
  }
  return tightest;
}

std::uint32_t usable_cores() {
  std::uint32_t cores = std::thread::hardware_concurrency();
#ifdef CPU_COUNT
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof(allowed), &allowed) == 0) cores = CPU_COUNT(&allowed);
#endif
  return static_cast<std::uint32_t>(std::min<double>(cores, std::ceil(container_allowance().cores)));
}

double usable_memory() {
#ifdef __linux__
  if (struct sysinfo machine{}; sysinfo(&machine) == 0) {
    const double unit = machine.mem_unit;
    return std::min(unit * static_cast<double>(machine.totalram), container_allowance().bytes) +
           unit * static_cast<double>(machine.totalswap);
  }
#endif
  return UNLIMITED;
}

}  // namespace primitiv::cpu
