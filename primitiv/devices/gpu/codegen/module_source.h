// Joins kernels into one module, since a driver may take longer to start its compiler than to compile a kernel.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace primitiv::devices::gpu {

struct KernelSource {
  const char *name;
  std::string text;               ///< Follows the prelude.
  std::uint32_t registers = 0;    ///< The most for a work-item, or 0.
  std::uint32_t local_bytes = 0;  ///< The size of its LOCAL_MEMORY; see kernels/matmul/common.cl.
};

struct ModuleSource {
  std::string text;
  std::vector<std::string> names;  ///< Of the kernels, in their order.
};

/// Each kernel keeps its macros, types and functions to itself.
ModuleSource join(const std::string &prelude, std::span<const KernelSource *const> kernels);

}  // namespace primitiv::devices::gpu
