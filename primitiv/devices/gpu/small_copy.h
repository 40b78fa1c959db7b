// Small transfers as kernels. In a CUDA graph one takes a microsecond or two, where a call of its own takes five or
// more.
#pragma once

#include "primitiv/devices/gpu/compiler.h"

namespace primitiv::devices::gpu {

/// Whether the device should move so many words by a kernel. Its kernels can then reach pinned memory.
bool copies_by_kernel(const Hardware &hardware, std::size_t words);

/// These throw if the kernel fails to build.
Launch copy_from_host(Compiler &compiler, void *to, std::span<const u32> words);
Launch copy_to_host(Compiler &compiler, void *pinned, Location from, std::size_t words);

}  // namespace primitiv::devices::gpu
