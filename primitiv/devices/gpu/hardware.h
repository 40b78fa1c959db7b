// What the back end must know of a device, whichever driver found it.
#pragma once

#include <string>
#include <tuple>

#include "primitiv/devices/gpu/codegen/loop_source.h"

namespace primitiv::devices::gpu {

struct Hardware {
  static constexpr u32 NVIDIA = 0x10de, INTEL = 0x8086;

  std::string_view api = "OpenCL";  ///< Its driver's name.
  Dialect dialect = Dialect::OPENCL;
  u32 platform = 0, ordinal = 0;  ///< Its place in the driver's lists.
  std::string name;
  std::string identity;  ///< Device, driver and compiler with their versions: what stored results depend on.
  u32 vendor = 0;        ///< The PCI id.
  bool is_gpu = false;
  bool serial = false;         ///< A CPU driver, which runs a group's work-items one after another.
  bool shares_memory = false;  ///< Whether the device shares its memory with the host.
  bool submits_in_thread = false;
  bool replays = false;  ///< A repeated run is replayed as a CUDA graph, in which a launch costs little.
  bool has_fma = false, rounds_division = false;
  /// Whether the compiler is NVIDIA's, which takes inline PTX. Mesa and PoCL run NVIDIA's GPUs with other compilers.
  bool nvidia_compiler = false;
  bool ptx = false;           ///< NVIDIA's compiler, and a GPU with TF32 tensor cores and `cp.async` (Ampere or later).
  bool skips_copies = false;  ///< A predicate can make `cp.async` write zeros, which needs CUDA 11.5.
  bool adds_vectors = false;  ///< One atomic addition can take four floats, which takes Hopper and CUDA 12.1.
  bool wgmma = false;         ///< Hopper's warpgroup products, with 227 KiB of local memory for them.
  bool has_tma = false;       ///< Hopper's Tensor Memory Accelerator (TMA).
  /// Whether the assembler has the bug of CUDA 12.0, which gives two register operands of `wgmma` the same registers if
  /// a branch lies between their uses.
  bool overwrites_fragments = false;
  /// How many iterations all loops of a work-item may make together. llvmpipe ends them at 65,535, with no error.
  u32 max_loop_iterations = ~u32{0};
  u32 units = 1, megahertz = 0;  ///< A unit runs whole work-groups, in 64 to 128 lanes.
  u32 group_size = 1;            ///< The largest along dimension 0.
  std::size_t local_bytes = 0, parameter_bytes = 0, largest_buffer_bytes = 0, memory_bytes = 0;

  Target target() const;
  /// A GPU ranks above others, one with its own memory above an integrated one, and then the fastest.
  auto merit() const { return std::tuple(is_gpu, !shares_memory, std::uint64_t{units} * megahertz); }
};

/// False if PRIMITIV_WGMMA is 0. Throws unless it is that, 1, empty or unset.
bool may_use_wgmma();

/// Whether this thread may use enough cores to leave one to the driver's calls.
bool has_core_for_submitter();

}  // namespace primitiv::devices::gpu
